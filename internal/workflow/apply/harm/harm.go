// Package harm holds a change against what runs on the node. A restarted kubelet admits every pod
// anew, a pod that it fails stays failed, and no rollback revives it; so this has to be told in advance.
package harm

import (
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Node is what a change is held against.
type Node struct {
	// Status is zero if the API server has never been seen.
	Status k8s.NodeStatusSpec
	// Pods holds those that have not ended.
	Pods []Pod
	CPUs int
	// Usage is keyed by eviction signal.
	Usage map[string]launch.Usage
}

// Pod is a pod that a kubelet would have to admit.
type Pod struct {
	k8s.PodStatusSpec

	Name string
	// Unread is set for a pod of the cluster's that only the container runtime tells of.
	Unread bool
}

// subject is a change on a node.
type subject struct {
	Node

	from, to *launch.Launch
}

// Find returns what going from one launch to the other would do to pods. A drain is a remedy for all of it.
func Find(from, to *launch.Launch, node Node) kubelet.Findings {
	s := subject{node, from, to}

	return slices.Concat(s.identity(), s.placement(), s.containerHash(), s.slots(), s.requests(), s.thresholds(), s.labels(), s.sysctls())
}

// hurts is a finding, unless there is no pod to hurt.
func hurts(code string, path []string, pods []Pod, format string, args ...any) kubelet.Findings {
	// One that is on its way out still takes up its room.
	if pods = xslices.Filter(pods, func(p Pod) bool { return !p.Terminating }); len(pods) == 0 {
		return nil
	}

	return kubelet.Findings{{
		Code: "harm-" + code, Path: path, Message: fmt.Sprintf(format, args...) + ": " + names(pods),
		Hint: "use --drain to move the pods away first, or --force to accept that",
	}}
}

func names(pods []Pod) string {
	const most = 10

	all := xslices.Map(pods, func(p Pod) string { return p.Name })
	if slices.Sort(all); len(all) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:most], ", "), len(all)-most)
	}

	return strings.Join(all, ", ")
}

// doubt stands in for a check that needs the pods' specs.
func (s subject) doubt(path []string, change string) kubelet.Findings {
	return hurts("unknown", path, xslices.Filter(s.Pods, func(p Pod) bool { return p.Unread }),
		"%s, and with the API server away it cannot be told whether that fails these pods", change)
}

func (s subject) identity() kubelet.Findings {
	switch from, to := s.from, s.to; {
	case from.Registers() && !to.Registers():
		return hurts("identity", []string{"machine", "kubelet", "skipNodeRegistration"},
			xslices.Filter(s.Pods, func(p Pod) bool { return !p.Mirror }), "leaving the cluster kills its pods")
	case from.Nodename() != to.Nodename():
		path := []string{"machine", "network", "hostname"}
		if to.Spec.ExpectedNodename == "" {
			path = to.Key("hostname-override")
		}

		return hurts("identity", path, s.Pods, "renaming the node from %q to %q kills every pod", from.Nodename(), to.Nodename())
	case from.Registers() && !shareAuthority(from.Secrets.CA, to.Secrets.CA):
		return hurts("identity", []string{"cluster", "ca", "crt"}, s.Pods, "with none of its CAs left, the node joins anew, and another cluster would kill every pod")
	default:
		return nil
	}
}

func shareAuthority(a, b string) bool {
	authorities := func(text string) (all []string) {
		for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
			all = append(all, string(block.Bytes))
		}

		return all
	}

	kept := authorities(b)

	return a == b || slices.ContainsFunc(authorities(a), func(ca string) bool { return slices.Contains(kept, ca) })
}

func (s subject) placement() kubelet.Findings {
	var found kubelet.Findings

	for _, setting := range []struct {
		flag, field string
		of          func(*launch.Launch) string
	}{
		{"cgroup-driver", "cgroupDriver", func(l *launch.Launch) string { return l.Settings.CgroupDriver }},
		{"cgroup-root", "cgroupRoot", func(l *launch.Launch) string { return "/" + strings.Trim(l.Settings.CgroupRoot, "/") }},
		{"cgroups-per-qos", "cgroupsPerQOS", func(l *launch.Launch) string {
			return fmt.Sprint(l.Settings.CgroupsPerQOS == nil || *l.Settings.CgroupsPerQOS)
		}},
		{"root-dir", "", (*launch.Launch).RootDir},
	} {
		if from, to := setting.of(s.from), setting.of(s.to); from != to {
			found = append(found, hurts("restart", s.to.Key(setting.flag, strings.Fields(setting.field)...), s.Pods,
				"changing the %s from %s to %s restarts every pod", strings.ReplaceAll(setting.flag, "-", " "), from, to)...)
		}
	}

	return found
}

// containerHash covers the change in 1.31 of how the kubelet hashes a container's spec.
func (s subject) containerHash() kubelet.Findings {
	from, to := minor(s.from.Spec.Version), minor(s.to.Spec.Version)
	if from == 0 || to == 0 || (from < 31) == (to < 31) {
		return nil
	}

	return hurts("restart", nil, xslices.Filter(s.Pods, func(p Pod) bool { return !p.Mirror }),
		"changing the kubelet from %s to %s crosses 1.31, which restarts every pod", s.from.Spec.Version, s.to.Spec.Version)
}

// ChecksCost reports whether the node checks a cost against its running pods, so that the offline estimate is not needed.
func ChecksCost(code string) bool {
	return slices.Contains([]string{"less-room", "earlier-eviction", "label-removed"}, code)
}
