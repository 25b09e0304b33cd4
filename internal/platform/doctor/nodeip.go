package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/keelson-project/keelson/internal/plan"
)

func (e *exam) nodeIP() verdict {
	networks, err := net.InterfaceAddrs()
	if err != nil {
		return unknown(fmt.Errorf("list the host's addresses: %w", err))
	}

	var present []netip.Addr

	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			present = append(present, prefix.Addr())
		}
	}

	return judgeNodeIP(e.subject, present)
}

func judgeNodeIP(s *subject, present []netip.Addr) verdict {
	if len(s.launch.NodeIPs()) == 0 {
		return ok("the kubelet chooses its address")
	}

	var v verdict

	for _, address := range s.launch.NodeIPs() {
		switch {
		case slices.Contains(present, address):
		case address.String() == plan.PlaceholderAddress:
			// The plan found none, and the agent will wait for one.
			v = append(v, failed("no address of this host can be the node's").fix("add an address, or change machine.kubelet.nodeIP.validSubnets")...)
		default:
			v = append(v, obstacle(s.launch.Key("node-ip"), "%s is on no interface of this host", address).
				fix("add the address, or remove node-ip from extraArgs to have one chosen")...)
		}
	}

	return v.orOK("the host has %s", s.launch.Flag("node-ip"))
}
