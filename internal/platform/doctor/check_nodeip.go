package doctor

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/plan"
)

func checkNodeIP(c *checker) findings {
	if len(c.NodeIPs()) == 0 {
		return ok("the kubelet chooses its own address")
	}

	assigned, err := net.InterfaceAddrs()
	if err != nil {
		return unknown(fmt.Errorf("list the host's addresses: %w", err))
	}

	var found findings

	for _, address := range c.NodeIPs() {
		switch {
		case slices.ContainsFunc(assigned, func(cidr net.Addr) bool { return strings.HasPrefix(cidr.String(), address.String()+"/") }):
		case address.String() == plan.PlaceholderAddress:
			// Planning found no address. The agent waits for one, so this does not block a change.
			found = append(found, failed("no address on this host is usable as the node IP").fix("add an address, or change machine.kubelet.nodeIP.validSubnets")...)
		default:
			found = append(found, blocking(c.Key("node-ip"), "%s is not assigned to any interface on this host", address).
				fix("add the address, or remove node-ip from extraArgs to let Keelson choose one")...)
		}
	}

	return found.orOK("the host has %s", c.Flag("node-ip"))
}
