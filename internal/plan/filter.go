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

// CheckNodeIPConfig reports the first invalid entry of validSubnets. NodeIP skips such entries.
func CheckNodeIPConfig(config k8s.NodeIPConfigSpec) error {
	for _, entry := range config.ValidSubnets {
		if _, err := parseFilter(entry); err != nil {
			return err
		}
	}

	return nil
}

// filtersOf parses validSubnets. If the list has only exclusions, it first includes all addresses in the IP families of
// the service subnets.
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

	if everything == nil { // the default service subnet is IPv4
		everything = []filter{{subnet: netip.PrefixFrom(netip.IPv4Unspecified(), 0)}}
	}

	return append(everything, filters...)
}

// match returns the index of the filter that includes the address, or -1 and the reason why none does.
func match(address netip.Addr, filters []filter) (int, string) {
	entry, reason := -1, "not in validSubnets"
	if filters[0].subnet.Bits() == 0 {
		reason = "its IP family is not requested"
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
