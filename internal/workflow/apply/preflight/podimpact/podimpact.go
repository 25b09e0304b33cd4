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

// check is the live counterpart of costs that kubelet.Diff reports offline, without seeing the pods.
type check struct {
	costs []string
	// estimated is set if those costs only say what might happen, so that the check's result replaces them.
	estimated bool
	find      func(change) kubelet.Findings
}

func checks() []check {
	return []check{
		{costs: []string{"new-node", "registration"}, find: change.identity},
		{costs: []string{"pods-restart"}, find: change.cgroupsAndRootDir},
		{costs: []string{"version"}, find: change.containerHash},
		{costs: []string{"less-room"}, estimated: true, find: change.podLimit},
		{costs: []string{"less-room"}, estimated: true, find: change.requests},
		{costs: []string{"earlier-eviction"}, estimated: true, find: change.evictionThresholds},
		{costs: []string{"label-removed"}, estimated: true, find: change.labels},
		{find: change.sysctls},
	}
}

// ChecksCost reports whether a cost is an offline estimate that a check here makes redundant.
func ChecksCost(code string) bool {
	return slices.ContainsFunc(checks(), func(c check) bool { return c.estimated && slices.Contains(c.costs, code) })
}

// Find returns how going from one launch to the other would disrupt pods.
func Find(from, to *launch.Launch, node Node) kubelet.Findings {
	return xslices.FlatMap(checks(), func(c check) []kubelet.Finding { return c.find(change{node, from, to}) })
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
