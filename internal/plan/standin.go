package plan

import (
	"net/netip"

	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
)

// The stand-ins for a name and an address that are not known.
const (
	StandInName    = "node"
	StandInAddress = "192.0.2.10"
)

// EmptyConfig stands in for a base config. It has the sections that an RFC 6902 patch expects.
func EmptyConfig() machineconfig.Layer {
	return machineconfig.Layer{Name: "<no config>", Data: []byte("version: v1alpha1\nmachine: {kubelet: {}}\ncluster: {}")}
}

// StandInAddresses makes up addresses for a host that the configs were written for: a few in each
// subnet that they ask for, in case some are excluded.
func StandInAddresses(configs ...*machineconfig.Config) []host.Address {
	var addresses []host.Address

	add := func(address netip.Addr, spare bool) {
		addresses = append(addresses, host.Address{Prefix: netip.PrefixFrom(address, address.BitLen()-1), Link: "eth0", Secondary: spare})
	}

	for _, c := range configs {
		for _, f := range filtersOf(NodeIPConfig(c)) {
			switch first := f.subnet.Masked().Addr(); {
			case f.excludes:
			case f.subnet.Bits() == 0 && first.Is4():
				add(netip.MustParseAddr(StandInAddress), false)
				add(netip.MustParseAddr("198.51.100.10"), true)
			case f.subnet.Bits() == 0:
				add(netip.MustParseAddr("2001:db8::10"), false)
				add(netip.MustParseAddr("3fff::10"), true)
			default:
				add(netip.MustParseAddr(tenthAddress(f.subnet.Masked())), false)
				add(first, true)
				add(nearTheEnd(f.subnet), true)
			}
		}
	}

	return addresses
}

func nearTheEnd(subnet netip.Prefix) netip.Addr {
	bytes := subnet.Addr().AsSlice()
	for bit := subnet.Bits(); bit < len(bytes)*8; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}

	last, _ := netip.AddrFromSlice(bytes)

	return last.Prev()
}
