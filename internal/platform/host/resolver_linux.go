package host

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/siderolabs/gen/xslices"
)

// resolver looks up the API server's name. The answer only breaks ties between addresses, so a
// stale one is better than a DNS query for each address event and each edit.
type resolver struct {
	mutex     sync.Mutex
	name      string
	addresses []netip.Addr
	expires   time.Time
}

func (r *resolver) resolve(ctx context.Context, name string) []netip.Addr {
	const (
		timeout    = time.Second
		answerTTL  = 10 * time.Minute
		failureTTL = 5 * time.Second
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
		r.expires = time.Now().Add(failureTTL)

		if err == nil {
			r.addresses, r.expires = xslices.Map(found, netip.Addr.Unmap), time.Now().Add(answerTTL)
		}
	}

	return r.addresses
}
