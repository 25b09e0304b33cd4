// Package plan holds the pure functions that turn a machine config and host facts into a KubeletSpec. The controllers
// call them one at a time. Make calls the same functions in sequence.
package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Facts holds every input of a plan other than the config.
type Facts struct {
	Hostname  host.HostnameSpec
	Addresses []host.Address
	// AddressesInUse are the node's current IPs.
	AddressesInUse []netip.Addr
	Environment    Environment
	Kubelet        config.Pin
}

// Plan is the result of a config on a host.
type Plan struct {
	Inputs kubelet.Inputs
	Spec   k8s.KubeletSpecSpec
	// Problems are the errors and warnings in the config itself.
	Problems machineconfig.Problems
	// Unmet are errors that may clear without a config change: the host has no usable name or no matching address. The
	// spec then has placeholders, so that the rules can still run.
	Unmet machineconfig.Problems
}

// Make plans a config.
func Make(c *machineconfig.Config, facts Facts) Plan {
	p := Plan{Inputs: kubelet.Inputs{Config: KubeletConfig(c)}}

	var warnings machineconfig.Problems

	p.Inputs.Profile, warnings = HostProfile(c, facts.Environment, facts.Kubelet)
	p.Problems = slices.Concat(checkMounts(c), checkShadowed(c), warnings)
	p.chooseName(c, facts)
	p.chooseAddresses(c, facts)

	var findings kubelet.Findings

	p.Spec, findings = kubelet.Build(p.Inputs)
	p.Problems = AppendFindings(p.Problems, c, findings)

	return p
}

func (p *Plan) chooseName(c *machineconfig.Config, facts Facts) {
	name, problems := Nodename(c, facts.Hostname)
	p.Inputs.Nodename = cmp.Or(name.Nodename, PlaceholderName)

	if name.Nodename == "" && c.Node.Hostname == "" {
		p.Unmet = append(p.Unmet, problems...)
	} else {
		p.Problems = append(p.Problems, problems...)
	}
}

func (p *Plan) chooseAddresses(c *machineconfig.Config, facts Facts) {
	wanted := NodeIPConfig(c)
	if wanted.Overridden {
		return
	}

	choice := NodeIP(wanted, facts.Addresses, facts.AddressesInUse)
	p.Inputs.NodeIPs = choice.Addresses

	if len(choice.Addresses) == 0 {
		p.Inputs.NodeIPs = []netip.Addr{netip.MustParseAddr(PlaceholderAddress)}
		problem := newError("no-address", "no address can be used as the node IP: "+choice.Rejections(), "add an address to the host, or change validSubnets")
		p.Unmet = append(p.Unmet, c.Locate(problem, "machine", "kubelet", "nodeIP", "validSubnets"))
	}
}
