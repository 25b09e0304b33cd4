// Package plan makes every decision between a machine config and a KubeletSpec, as pure
// functions. The controllers call them one by one; Make composes the same ones.
package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Facts is all that a plan takes from outside the config.
type Facts struct {
	Hostname  host.HostnameSpec
	Addresses []host.Address
	// AddressesInUse are those that the node has now.
	AddressesInUse []netip.Addr
	Environment    Environment
	Kubelet        config.Pin
}

// Plan is what a config comes to on a host.
type Plan struct {
	Inputs kubelet.Inputs
	Spec   k8s.KubeletSpecSpec
	// Problems are the config's own.
	Problems machineconfig.Problems
	// Unmet are the errors that time may cure: the host lacks a name, or a matching address.
	// The spec then holds stand-ins, so that the rules can still run.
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
	p.Problems = With(p.Problems, c, findings)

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
		p.Unmet = append(p.Unmet, c.Locate(machineconfig.Problem{
			Severity: machineconfig.SeverityError, Code: "no-address",
			Message: "no address can be the node's: " + choice.Rejections(), Hint: "add an address to the host, or change validSubnets",
		}, "machine", "kubelet", "nodeIP", "validSubnets"))
	}
}

// With adds findings on the kubelet to problems, at the user's lines. A warning about a key that
// already has a problem would only repeat it.
func With(problems machineconfig.Problems, c *machineconfig.Config, findings kubelet.Findings) machineconfig.Problems {
	known := map[string]bool{}
	for _, problem := range problems {
		known[problem.Field] = true
	}

	// A generated file can be wrong ten thousand times.
	const most = 200

	counts := map[bool]int{}

	for _, finding := range findings {
		if counts[finding.Warning]++; counts[finding.Warning] == most+1 {
			finding = kubelet.Finding{Warning: finding.Warning, Code: "limit", Message: "there are more like these", Hint: "the rest are not listed"}
		} else if counts[finding.Warning] > most {
			continue
		}

		problem := c.Locate(machineconfig.Problem{Severity: machineconfig.SeverityError, Code: finding.Code, Message: finding.Message, Hint: finding.Hint}, finding.Path...)
		if finding.Warning {
			problem.Severity = machineconfig.SeverityWarning
		}

		if !finding.Warning || !known[problem.Field] {
			problems = append(problems, problem)
		}
	}

	return problems
}

// SameWarning reports whether a warning with a file position repeats one without. Both have the form
// "[position: ][field: ]message[; hint]". The field is not compared, because the located warning
// spells it as the user did.
func SameWarning(located, plain string) bool {
	if field, text, ok := strings.Cut(plain, ": "); ok && !strings.Contains(field, " ") {
		plain = text
	}

	return located == plain || strings.HasSuffix(located, ": "+plain)
}
