package draft

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Node is a kubelet that someone else has started.
type Node struct {
	Settings

	Name, Binary string
	// Addresses are those that it has as a Node.
	Addresses []netip.Addr
	Network   Network
}

// spelledOut writes down the kubelet's own defaults where Keelson has others, so that they stay in force.
func (s Settings) spelledOut() Settings {
	s.Fields = without(s.Fields)
	inForce, _ := s.Effective()

	if inForce == nil {
		return s // the caller comes to that error too
	}

	for field, d := range map[string]struct {
		flag  string
		value any
	}{
		"cgroupDriver":                   {"cgroup-driver", "cgroupfs"},
		"failSwapOn":                     {"fail-swap-on", true},
		"oomScoreAdj":                    {"oom-score-adj", -999},
		"serializeImagePulls":            {"serialize-image-pulls", inForce.MaxParallelImagePulls == nil || *inForce.MaxParallelImagePulls <= 1},
		"shutdownGracePeriod":            {"", "0s"},
		"streamingConnectionIdleTimeout": {"streaming-connection-idle-timeout", "4h0m0s"},
		"systemReserved":                 {"system-reserved", map[string]any{"cpu": "0"}}, // an empty one would count as not set
		"tlsMinVersion":                  {"tls-min-version", "VersionTLS12"},
	} {
		if entries, isMap := s.Fields[field].(map[string]any); (s.Fields[field] == nil || isMap && len(entries) == 0) && s.Flags[d.flag] == nil {
			s.Fields[field] = d.value
		}
	}

	if s.Fields["shutdownGracePeriodCriticalPods"] == nil && inForce.ShutdownGracePeriod.Duration > 0 {
		s.Fields["shutdownGracePeriodCriticalPods"] = "0s"
	}

	if logging, _ := s.Fields["logging"].(map[string]any); logging["format"] == nil && s.Flags["logging-format"] == nil {
		logging = without(logging)
		logging["format"], s.Fields["logging"] = "text", logging
	}

	return s
}

// Patch keeps the node as it is, on a host with these addresses.
func (n Node) Patch(addresses []host.Address) (Config, error) {
	s := n.spelledOut()
	s.Flags = without(s.Flags, "hostname-override node-ip")

	effective, err := s.Effective()
	if err != nil {
		return Config{}, err
	}

	validSubnets, eligible := n.validSubnets(addresses)
	if !eligible {
		s.Flags["node-ip"] = []string{n.nodeIP()}
	}

	c := s.place(effective, n.Network)
	c.Host.KubeletBinary, c.Machine.Network.Hostname = n.Binary, n.Name
	c.Machine.Kubelet.RegisterWithFQDN, c.Machine.Kubelet.NodeIP.ValidSubnets = strings.Contains(n.Name, "."), validSubnets

	return c, nil
}

func (n Node) nodeIP() string {
	return strings.Join(xslices.Map(n.Addresses, netip.Addr.String), ",")
}

// validSubnets names the addresses and, unless they were given by hand, their subnets for when DHCP
// gives out others. It is false if Keelson would never choose one of them.
func (n Node) validSubnets(found []host.Address) (_ []string, eligible bool) {
	var exact, around []string

	for _, address := range n.Addresses {
		i := slices.IndexFunc(found, func(a host.Address) bool { return a.Prefix.Addr() == address })
		if i < 0 || !address.IsGlobalUnicast() || n.Network.contains(address) {
			return nil, false
		}

		if exact = append(exact, address.String()); !found[i].Prefix.IsSingleIP() && n.Flags.Get("node-ip") != n.nodeIP() {
			around = append(around, found[i].Prefix.Masked().String())
		}
	}

	return append(exact, around...), true
}

func (n Network) contains(address netip.Addr) bool {
	or := func(subnets []string, usual string) []string {
		if len(subnets) == 0 {
			return []string{usual}
		}

		return subnets
	}

	return slices.ContainsFunc(slices.Concat(or(n.PodSubnets, "10.244.0.0/16"), or(n.ServiceSubnets, "10.96.0.0/12")), func(text string) bool {
		subnet, _ := netip.ParsePrefix(text)

		return subnet.Contains(address)
	})
}

// Beside returns the running kubelet and its successor as two specs that differ only where their effects do.
func (n Node) Beside(next k8s.KubeletSpecSpec) (from, to k8s.KubeletSpecSpec, _ error) {
	s := n.spelledOut()
	s.Flags = maps.Clone(s.Flags)
	s.Flags["hostname-override"], s.Flags["node-ip"] = []string{n.Name}, []string{n.nodeIP()}
	s.Flags["cert-dir"] = []string{cmp.Or(s.Flags.Get("cert-dir"), kubelet.CertDir)}

	from = s.spec()
	from.Binary, from.ExpectedNodename = next.Binary, n.Name

	from, err := inEffect(from)
	if err == nil {
		to, err = inEffect(next)
	}

	return from, to, err
}

func inEffect(spec k8s.KubeletSpecSpec) (k8s.KubeletSpecSpec, error) {
	effective, err := kubelet.Effective(spec)
	if err != nil {
		return spec, err
	}

	flags := ReadFlags(spec.Args)
	effective.ContainerRuntimeEndpoint = Settings{Flags: flags}.runtimeEndpoint(effective)
	effective.CgroupRoot = cmp.Or(effective.CgroupRoot, "/")

	// What these say is among the fields by now.
	maps.DeleteFunc(flags, func(name string, _ []string) bool { return strings.HasSuffix(name, "-ttl") })
	flat := Settings{Fields: withoutBlanks(fieldsOf(effective)), Flags: without(flags, placedFlags)}.spec()
	spec.Config, spec.Args = flat.Config, flat.Args

	return spec, nil
}
