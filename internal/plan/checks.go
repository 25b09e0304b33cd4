package plan

import (
	"path"
	"slices"
	"strconv"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// RunsImage reports whether the kubelet is to run in a container, rather than as a plain process.
func RunsImage(c *machineconfig.Config) bool {
	return c.Host.KubeletBinary == "" && c.Kubelet.Image != ""
}

// checkMounts refuses what a plain process cannot be given: anything but the host's own view.
func checkMounts(c *machineconfig.Config) machineconfig.Problems {
	var problems machineconfig.Problems

	for i, mount := range c.Kubelet.ExtraMounts {
		inPlace := path.Clean(mount.Source) == path.Clean(mount.Destination) && slices.Contains([]string{"", "bind", "none"}, mount.Type) &&
			len(mount.UIDMappings)+len(mount.GIDMappings) == 0

		if !inPlace && !RunsImage(c) && mount.Source != "" && mount.Destination != "" {
			problems = append(problems, c.Locate(machineconfig.Problem{
				Severity: machineconfig.SeverityError, Code: "needs-container",
				Message: "a kubelet that runs as a plain process sees the host's files where they are, and cannot have this mount",
				Hint:    "mount it on the host, or run the kubelet from machine.kubelet.image",
			}, "machine", "kubelet", "extraMounts", strconv.Itoa(i)))
		}
	}

	return problems
}

// checkShadowed warns of a setting of the machine config that extraConfig overrides. Only here is
// it known whether such a setting was written, or is a default.
func checkShadowed(c *machineconfig.Config) machineconfig.Problems {
	var problems machineconfig.Problems

	for field, keys := range map[string][]string{"clusterDNS": {"machine", "kubelet", "clusterDNS"}, "clusterDomain": {"cluster", "network", "dnsDomain"}} {
		own, override := c.Origins(keys...), c.Origins("machine", "kubelet", "extraConfig", field)

		// The shortest values are "" and [], which count as not set.
		if own != nil && override != nil && own[0].Value != override[0].Value && min(len(own[0].Value), len(override[0].Value)) > 2 {
			problems = append(problems, c.Locate(machineconfig.Problem{
				Severity: machineconfig.SeverityWarning, Code: "shadowed", Message: "extraConfig overrides this, at " + override[0].String(), Hint: "set it in one place",
			}, keys...))
		}
	}

	return problems
}

// CheckCluster reports what the config lacks to reach a cluster. Only a node needs that.
func CheckCluster(c *machineconfig.Config) machineconfig.Problems {
	var problems machineconfig.Problems

	for _, setting := range []struct {
		value string
		keys  []string
	}{
		{c.Cluster.Endpoint, []string{"cluster", "controlPlane", "endpoint"}},
		{c.Cluster.CA, []string{"cluster", "ca", "crt"}},
	} {
		// A value that is there but invalid has been reported already.
		if given := c.Origins(setting.keys...); setting.value == "" && !c.Node.SkipRegistration && (given == nil || given[0].Value == `""`) {
			problems = append(problems, c.Locate(machineconfig.Problem{
				Severity: machineconfig.SeverityError, Code: "missing", Message: "this is needed to join a cluster",
				Hint: "add it, or set machine.kubelet.skipNodeRegistration to run with none",
			}, setting.keys...))
		}
	}

	return problems
}
