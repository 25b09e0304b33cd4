package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// AddressChoice is the chosen node IPs, with what the caller needs to decide whether to wait for others.
type AddressChoice struct {
	k8s.NodeIPSpec

	// LacksFamily is set when the config asks for two families and only one was found.
	LacksFamily bool
	// Vanished holds the addresses in use that are now missing or unusable on the host.
	Vanished []netip.Addr
	// Warnings reports a tie that was decided only by the addresses' numeric values.
	Warnings []string
}

// candidate is a host address that is being ranked.
type candidate struct {
	host.Address

	inUse bool
	// entry is the index of the filter that includes the address, or -1.
	entry  int
	reason string
}

// NodeIP chooses at most one address of each family. The order of addresses does not matter.
func NodeIP(config k8s.NodeIPConfigSpec, addresses []host.Address, inUse []netip.Addr) AddressChoice {
	filters := filtersOf(config)
	explicit := slices.ContainsFunc(config.ValidSubnets, func(entry string) bool { return !strings.HasPrefix(entry, "!") })
	candidates := make([]candidate, len(addresses))

	choice := AddressChoice{Vanished: slices.DeleteFunc(slices.Clone(inUse), func(used netip.Addr) bool {
		return slices.ContainsFunc(addresses, func(a host.Address) bool { return a.Prefix.Addr() == used && unusable(a) == "" })
	})}

	for i, address := range addresses {
		c := candidate{Address: address, inUse: slices.Contains(inUse, address.Prefix.Addr()), entry: -1}

		c.reason = cmp.Or(unusable(address), reserved(address.Prefix.Addr(), config))
		if c.reason == "" && !explicit {
			c.reason = badReplacement(address, choice.Vanished)
		}

		if c.reason == "" {
			c.entry, c.reason = match(address.Prefix.Addr(), filters)
		}

		candidates[i] = c
	}

	slices.SortFunc(candidates, func(a, b candidate) int {
		order, _ := compare(a, b)

		return order
	})
	choice.pick(candidates)

	wants := func(ipv4 bool) bool {
		return slices.ContainsFunc(filters, func(f filter) bool { return !f.excludes && f.subnet.Addr().Is4() == ipv4 })
	}
	choice.LacksFamily = len(choice.Addresses) == 1 && wants(true) && wants(false)

	return choice
}

func (choice *AddressChoice) pick(ranked []candidate) {
	winners := map[bool]candidate{} // by whether it is IPv4

	for _, c := range ranked {
		address := c.Prefix.Addr()
		winner, outranked := winners[address.Is4()]

		switch {
		case c.entry < 0:
		case outranked:
			why := winningReason(winner, c)
			c.reason = fmt.Sprintf("%s %s", winner.Prefix.Addr(), why)

			if why == isLower && address.Is4() && address != winner.Prefix.Addr() && len(choice.Warnings) == 0 {
				choice.Warnings = append(choice.Warnings, fmt.Sprintf("%s was chosen over %s only because it is lower; validSubnets can decide", winner.Prefix.Addr(), address))
			}
		default:
			winners[address.Is4()], c.reason = c, "the best match of its family"
			choice.Addresses = append(choice.Addresses, address)
		}

		choice.Candidates = append(choice.Candidates, k8s.Candidate{Prefix: c.Prefix, Link: c.Link, Chosen: c.entry >= 0 && !outranked, Reason: c.reason})
	}
}

const isLower = "is lower"

// winningReason says why the winner ranks higher. It gives "in use" only if nothing else decides, so that the reasons
// stay the same after a choice is applied.
func winningReason(winner, loser candidate) string {
	_, why := compare(winner, loser)
	winner.inUse, loser.inUse = false, false

	if order, otherReason := compare(winner, loser); order < 0 {
		return otherReason
	}

	return why
}

// compare orders the better candidate first, and returns the reason.
func compare(a, b candidate) (int, string) {
	if a.entry != b.entry {
		return cmp.Compare(uint(a.entry), uint(b.entry)), "matches an earlier entry of validSubnets" // -1 goes last
	}

	for _, criterion := range []struct {
		has func(candidate) bool
		why string
	}{
		{func(c candidate) bool { return c.inUse }, "is already in use"},
		{func(c candidate) bool { return c.RoutesToAPIServer }, "is on the link that routes to the API server"},
		{func(c candidate) bool { return c.DefaultRoute }, "is on the link with the default route"},
		// For IPv4, "primary" outranks "static": a static secondary or /32 address beside a DHCP lease is usually a
		// VIP.
		{func(c candidate) bool { return !c.Dynamic || c.Prefix.Addr().Is4() }, "is static"},
		{func(c candidate) bool { return !c.Secondary && !c.Prefix.IsSingleIP() }, "is a primary address"},
		{func(c candidate) bool { return !c.Dynamic }, "is static"},
	} {
		if criterion.has(a) && !criterion.has(b) {
			return -1, criterion.why
		} else if criterion.has(b) && !criterion.has(a) {
			return 1, criterion.why
		}
	}

	return cmp.Or(a.Prefix.Addr().Compare(b.Prefix.Addr()), cmp.Compare(a.Link, b.Link), cmp.Compare(a.Prefix.Bits(), b.Prefix.Bits())), isLower
}

func unusable(a host.Address) string {
	switch {
	case a.Local || !a.Prefix.Addr().IsGlobalUnicast():
		return "not global"
	case a.LinkDown:
		return "its link is down"
	case a.Tentative:
		return "tentative"
	case a.Temporary:
		return "temporary"
	case a.Deprecated:
		return "deprecated"
	default:
		return ""
	}
}

// badReplacement says why an address cannot replace a vanished one, or returns "". It keeps a node whose link is down
// from moving to an unrelated address, such as that of Docker's bridge.
func badReplacement(a host.Address, vanished []netip.Addr) string {
	for _, gone := range vanished {
		if gone.Is4() == a.Prefix.Addr().Is4() && !a.RoutesToAPIServer && !a.DefaultRoute && !a.Prefix.Contains(gone) {
			return "not in the subnet of the lost address " + gone.String() + ", and has no default or API server route; list it in validSubnets to use it"
		}
	}

	return ""
}

func reserved(address netip.Addr, config k8s.NodeIPConfigSpec) string {
	contains := func(subnet netip.Prefix) bool { return subnet.Contains(address) }

	switch {
	case config.Overridden:
		return "extraArgs sets node-ip"
	case slices.Contains(config.VIPs, address):
		return "a declared VIP"
	case slices.ContainsFunc(config.PodSubnets, contains):
		return "in a pod subnet"
	case slices.ContainsFunc(config.ServiceSubnets, contains):
		return "in a service subnet"
	default:
		return ""
	}
}

// Rejections summarizes why each global address was rejected.
func (choice AddressChoice) Rejections() string {
	const limit = 8

	var parts []string

	for _, c := range choice.Candidates {
		if c.Prefix.Addr().IsGlobalUnicast() {
			parts = append(parts, fmt.Sprintf("%s on %s (%s)", c.Prefix, c.Link, c.Reason))
		}
	}

	switch {
	case len(parts) == 0:
		return "the host has no global address"
	case len(parts) > limit:
		parts = append(parts[:limit], fmt.Sprintf("and %d more", len(parts)-limit))
	}

	return "the host has " + strings.Join(parts, ", ")
}
