package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
)

// The placeholders for an unknown node name and address.
const (
	PlaceholderName    = "node"
	PlaceholderAddress = "192.0.2.10"
)

// EmptyConfig returns a minimal base config. It has the sections that an RFC 6902 patch expects.
func EmptyConfig() machineconfig.Layer {
	return machineconfig.Layer{Data: []byte("version: v1alpha1\nmachine: {kubelet: {}}\ncluster: {}")}
}

// PlaceholderAddresses returns example host addresses that match the config. It returns several for each valid subnet,
// in case some are excluded.
func PlaceholderAddresses(c *machineconfig.Config) []host.Address {
	var addresses []host.Address

	add := func(first netip.Addr, spares ...netip.Addr) {
		for i, address := range append([]netip.Addr{first}, spares...) {
			addresses = append(addresses, host.Address{Prefix: netip.PrefixFrom(address, address.BitLen()-1), Link: "eth0", Secondary: i > 0})
		}
	}

	// NodeIP compares each address with each filter, so only the first 32 filters get addresses.
	filters := slices.DeleteFunc(filtersOf(NodeIPConfig(c)), func(f filter) bool { return f.excludes })

	for _, f := range filters[:min(len(filters), 32)] {
		switch subnet := f.subnet.Masked(); {
		case subnet.Bits() > 0:
			add(cmp.Or(tenthAddress(subnet), subnet.Addr()), subnet.Addr(), lastHostAddress(subnet))
		case subnet.Addr().Is4():
			add(netip.MustParseAddr(PlaceholderAddress), netip.MustParseAddr("198.51.100.10"))
		default:
			add(netip.MustParseAddr("2001:db8::10"), netip.MustParseAddr("3fff::10"))
		}
	}

	return addresses
}

func lastHostAddress(subnet netip.Prefix) netip.Addr {
	bytes := subnet.Addr().AsSlice()
	for bit := subnet.Bits(); bit < len(bytes)*8; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}

	last, _ := netip.AddrFromSlice(bytes)

	return last.Prev()
}
