package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/jsimonetti/rtnetlink/v2"
	"github.com/mdlayher/netlink"
	"github.com/siderolabs/gen/xslices"
	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/resources/host"
)

// Addresses implements Source. It omits IPv6 link-local addresses: there is one for each pod.
func (m *Machine) Addresses(ctx context.Context, apiServer string) ([]host.Address, error) {
	conn, err := rtnetlink.Dial(nil)
	if err != nil {
		return nil, fmt.Errorf("open netlink: %w", err)
	}
	defer func() { _ = conn.Close() }()

	messages, err := conn.Address.List()
	if err != nil {
		return nil, fmt.Errorf("list addresses: %w", err)
	}

	// A route lookup for an address reserved for documentation finds the default route, including
	// policy rules, without listing a table that may be huge. No packet is sent.
	defaults := map[bool]uint32{true: linkTo(conn, netip.MustParseAddr("203.0.113.255")), false: linkTo(conn, netip.MustParseAddr("3fff:fff::1"))}

	var toAPIServer []uint32
	for _, address := range m.resolver.resolve(ctx, apiServer) {
		toAPIServer = append(toAPIServer, linkTo(conn, address))
	}

	var addresses []host.Address

	links := map[uint32]rtnetlink.LinkMessage{}

	for _, message := range messages {
		address, ok := toAddress(message)
		if !ok {
			continue
		}

		link, known := links[message.Index]
		if !known {
			if link, err = conn.Link.Get(message.Index); errors.Is(err, unix.ENODEV) {
				continue // the link was just removed, and an event will follow
			} else if err != nil {
				return nil, fmt.Errorf("read link %d: %w", message.Index, err)
			}

			links[message.Index] = link
		}

		address.Link, address.LinkDown = link.Attributes.Name, link.Flags&unix.IFF_RUNNING == 0
		address.DefaultRoute = defaults[address.Prefix.Addr().Is4()] == message.Index
		address.RoutesToAPIServer = slices.Contains(toAPIServer, message.Index)
		addresses = append(addresses, address)
	}

	slices.SortFunc(addresses, func(a, b host.Address) int {
		return cmp.Or(a.Prefix.Addr().Compare(b.Prefix.Addr()), cmp.Compare(a.Link, b.Link))
	})

	return addresses, nil
}

func toAddress(message rtnetlink.AddressMessage) (host.Address, bool) {
	if message.Attributes == nil {
		return host.Address{}, false
	}

	// On a point-to-point link, Address is the peer's.
	raw := message.Attributes.Local
	if raw == nil {
		raw = message.Attributes.Address
	}

	ip, ok := netip.AddrFromSlice(raw)
	ip = ip.Unmap()
	has := func(flag uint32) bool { return (message.Attributes.Flags|uint32(message.Flags))&flag != 0 }

	return host.Address{
		Prefix:     netip.PrefixFrom(ip, int(message.PrefixLength)),
		Local:      message.Scope != unix.RT_SCOPE_UNIVERSE,
		Tentative:  has(unix.IFA_F_TENTATIVE | unix.IFA_F_DADFAILED),
		Temporary:  ip.Is6() && has(unix.IFA_F_TEMPORARY),
		Secondary:  ip.Is4() && has(unix.IFA_F_SECONDARY), // the same bit
		Deprecated: has(unix.IFA_F_DEPRECATED),
		Dynamic:    !has(unix.IFA_F_PERMANENT),
	}, ok && (ip.Is4() || !ip.IsLinkLocalUnicast())
}

// linkTo returns the index of the link that routes to an address, or 0. It returns 0 for a local
// address too, because that is routed through loopback.
func linkTo(conn *rtnetlink.Conn, address netip.Addr) uint32 {
	request := &rtnetlink.RouteMessage{Family: unix.AF_INET6, DstLength: uint8(address.BitLen()), Attributes: rtnetlink.RouteAttributes{Dst: net.IP(address.AsSlice())}}
	if address.Is4() {
		request.Family = unix.AF_INET
	}

	routes, err := conn.Route.Get(request)
	if err != nil || len(routes) == 0 || routes[0].Type == unix.RTN_LOCAL {
		return 0
	}

	return routes[0].Attributes.OutIface
}

// WatchAddresses implements Source.
func (m *Machine) WatchAddresses(ctx context.Context, changed func()) error {
	// Links, addresses and routes change in bursts. Wait, so that the caller sees the final state.
	const debounce = 100 * time.Millisecond

	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{
		Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE,
	})
	if err != nil {
		return fmt.Errorf("watch addresses: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	pending := make(chan struct{}, 1)

	for changed(); ; {
		// An event only triggers a new listing, so lost events (ENOBUFS) do no harm.
		if _, err := conn.Receive(); ctx.Err() != nil {
			return nil
		} else if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return fmt.Errorf("watch addresses: %w", err)
		}

		select {
		case pending <- struct{}{}:
			time.AfterFunc(debounce, func() {
				<-pending
				changed()
			})
		default:
		}
	}
}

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
		ctx, cancel := clock.WithTimeout(ctx, timeout)
		defer cancel()

		found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		r.expires = time.Now().Add(failureTTL)

		if err == nil {
			r.addresses, r.expires = xslices.Map(found, netip.Addr.Unmap), time.Now().Add(answerTTL)
		}
	}

	return r.addresses
}
