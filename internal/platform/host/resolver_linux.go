package host

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

// resolver looks up the API server's name. The answer only breaks ties between addresses, so a
// stale one is better than making each address event and each edit wait for DNS.
type resolver struct {
	mutex     sync.Mutex
	name      string
	addresses []netip.Addr
	expires   time.Time
}

func (r *resolver) resolve(ctx context.Context, name string) []netip.Addr {
	const (
		timeout      = time.Second
		keepsAnswer  = 10 * time.Minute
		keepsFailure = 5 * time.Second
	)

	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address.Unmap()}
	} else if name == "" {
		return nil
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()

	if name != r.name {
		r.name, r.addresses, r.expires = name, nil, time.Time{}
	}

	if time.Now().After(r.expires) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()

		found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		if r.expires = time.Now().Add(keepsFailure); err == nil {
			for i := range found {
				found[i] = found[i].Unmap()
			}

			r.addresses, r.expires = found, time.Now().Add(keepsAnswer)
		}
	}

	return r.addresses
}
