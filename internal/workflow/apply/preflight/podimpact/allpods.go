package podimpact

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// identity finds changes after which the node is no longer the same Node in the same cluster.
func (c change) identity() kubelet.Findings {
	switch from, to := c.from, c.to; {
	case from.Registers() && !to.Registers():
		return disrupts("identity", []string{"machine", "kubelet", "skipNodeRegistration"}, c.clusterPods(), "leaving the cluster kills its pods")
	case from.Nodename() != to.Nodename():
		path := []string{"machine", "network", "hostname"}
		if to.Spec.ExpectedNodename == "" {
			path = to.Key("hostname-override")
		}

		return disrupts("identity", path, c.Pods, "renaming the node from %q to %q kills every pod", from.Nodename(), to.Nodename())
	case from.Registers() && !shareCA(from.Secrets.CA, to.Secrets.CA):
		return disrupts("identity", []string{"cluster", "ca", "crt"}, c.Pods, "replacing all CAs makes the node join again, and joining a different cluster kills every pod")
	default:
		return nil
	}
}

func shareCA(from, to string) bool {
	kept := func(ca *x509.Certificate) bool { return slices.ContainsFunc(certs.Parse([]byte(to)), ca.Equal) }

	return from == to || slices.ContainsFunc(certs.Parse([]byte(from)), kept)
}

func (c change) cgroupsAndRootDir() (findings kubelet.Findings) {
	for _, setting := range []struct {
		flag, field string
		of          func(*launch.Launch) string
	}{
		{"cgroup-driver", "cgroupDriver", func(l *launch.Launch) string { return l.Settings.CgroupDriver }},
		{"cgroup-root", "cgroupRoot", func(l *launch.Launch) string { return "/" + strings.Trim(l.Settings.CgroupRoot, "/") }},
		{"cgroups-per-qos", "cgroupsPerQOS", func(l *launch.Launch) string { return fmt.Sprint(ptr.Deref(l.Settings.CgroupsPerQOS, true)) }},
		{"root-dir", "", (*launch.Launch).RootDir},
	} {
		if from, to := setting.of(c.from), setting.of(c.to); from != to {
			findings = append(findings, disrupts("restart", c.to.Key(setting.flag, strings.Fields(setting.field)...), c.Pods,
				"changing the %s from %s to %s restarts every pod", strings.ReplaceAll(setting.flag, "-", " "), from, to)...)
		}
	}

	return findings
}
