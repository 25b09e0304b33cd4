// Package podimpact predicts what a change does to the pods on the node. A restarted kubelet admits
// every pod again, and a pod that it rejects stays failed even after a rollback, so such a change
// has to be refused in advance.
package podimpact

import (
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Find returns how going from one launch to the other would disrupt pods. Add a new check here.
func Find(from, to *launch.Launch, node Node) kubelet.Findings {
	c := change{node, from, to}

	return slices.Concat(
		c.identity(), c.cgroupsAndRootDir(), c.containerHash(),
		c.podLimit(), c.requests(), c.evictionThresholds(), c.labels(), c.sysctls(),
	)
}

// ChecksCost reports whether a cost from kubelet.Diff, which cannot see the pods, is an estimate that Find makes redundant.
func ChecksCost(code string) bool {
	return slices.Contains([]string{"less-room", "earlier-eviction", "label-removed"}, code)
}

// Node is the current state of the node.
type Node struct {
	// Status is zero if the API server has never been reached.
	Status k8s.NodeStatusSpec
	// Pods holds those that have not ended.
	Pods []Pod
	CPUs int
	// Usage is keyed by eviction signal.
	Usage map[string]launch.Usage
}

// Pod is a pod that a restarted kubelet would have to admit.
type Pod struct {
	k8s.PodStatusSpec

	Name string
	// SpecUnknown is set for a cluster pod that is known only from the container runtime.
	SpecUnknown bool
}

type change struct {
	Node

	from, to *launch.Launch
}

func (c change) clusterPods() []Pod {
	return xslices.Filter(c.Pods, func(p Pod) bool { return !p.Mirror })
}

// unverifiable returns a finding for the pods that cannot be checked without their specs.
func (c change) unverifiable(path []string, what string) kubelet.Findings {
	return disrupts("unknown", path, xslices.Filter(c.Pods, func(p Pod) bool { return p.SpecUnknown }),
		"%s, and the API server is unreachable, so the effect on these pods cannot be checked", what)
}

// disrupts returns a finding that names the pods, or nil if there are none.
func disrupts(code string, path []string, pods []Pod, format string, args ...any) kubelet.Findings {
	// A terminating pod still counts towards limits, but failing it does no harm.
	pods = xslices.Filter(pods, func(p Pod) bool { return !p.Terminating })
	if len(pods) == 0 {
		return nil
	}

	return kubelet.Findings{{
		Code: "harm-" + code, Path: path, Message: fmt.Sprintf(format, args...) + ": " + names(pods),
		Hint: "use --drain to evict the pods first, or --force to accept the disruption",
	}}
}

func names(pods []Pod) string {
	const limit = 10

	all := slices.Sorted(slices.Values(xslices.Map(pods, func(p Pod) string { return p.Name })))
	if len(all) > limit {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:limit], ", "), len(all)-limit)
	}

	return strings.Join(all, ", ")
}
