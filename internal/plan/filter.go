package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/resources/k8s"
)

// filter is an entry of validSubnets.
type filter struct {
	subnet   netip.Prefix
	excludes bool
}

func parseFilter(entry string) (filter, error) {
	text, excludes := strings.CutPrefix(entry, "!")

	if address, err := netip.ParseAddr(text); err == nil {
		return filter{netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), excludes}, nil
	}

	subnet, err := netip.ParsePrefix(text)
	if err != nil {
		return filter{}, fmt.Errorf("machine.kubelet.nodeIP.validSubnets: %q is neither a subnet nor an address", entry)
	}

	return filter{subnet, excludes}, nil
}

// CheckNodeIPConfig reports the first entry of validSubnets that NodeIP would pass over.
func CheckNodeIPConfig(config k8s.NodeIPConfigSpec) error {
	for _, entry := range config.ValidSubnets {
		if _, err := parseFilter(entry); err != nil {
			return err
		}
	}

	return nil
}

// filtersOf starts a list that only excludes with all addresses of the service subnets' families.
func filtersOf(config k8s.NodeIPConfigSpec) []filter {
	var filters, everything []filter

	for _, entry := range config.ValidSubnets {
		if f, err := parseFilter(entry); err == nil {
			filters = append(filters, f)
		}
	}

	if slices.ContainsFunc(filters, func(f filter) bool { return !f.excludes }) {
		return filters
	}

	for _, subnet := range config.ServiceSubnets {
		everything = append(everything, filter{subnet: netip.PrefixFrom(subnet.Addr(), 0)})
	}

	if everything == nil { // as the default service subnet would have it
		everything = []filter{{subnet: netip.PrefixFrom(netip.IPv4Unspecified(), 0)}}
	}

	return append(everything, filters...)
}

// match returns the index of the filter that lets the address in, or -1 and why none does.
func match(address netip.Addr, filters []filter) (int, string) {
	entry, reason := -1, "not in validSubnets"
	if filters[0].subnet.Bits() == 0 {
		reason = "its family is not asked for"
	}

	for i, f := range filters {
		switch {
		case !f.subnet.Contains(address):
		case f.excludes:
			entry, reason = -1, "excluded by !"+f.subnet.String()
		case entry < 0:
			entry, reason = i, ""
		}
	}

	return entry, reason
}
