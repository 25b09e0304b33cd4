package podimpact

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/cpuset"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

func (p Pod) selects(node labels.Set) bool {
	return len(p.NodeSelectors) == 0 || slices.ContainsFunc(p.NodeSelectors, func(text string) bool {
		selector, err := labels.Parse(text)

		return err == nil && selector.Matches(node)
	})
}

// labels applies even to a change that restarts nothing: the pod would fail at the next restart.
func (c change) labels() kubelet.Findings {
	from, to := labels.Set(c.from.NodeLabels()), labels.Set(c.to.NodeLabels())
	before, after := labels.Merge(c.Status.Labels, from), labels.Merge(c.Status.Labels, to)
	maps.DeleteFunc(after, func(key, _ string) bool { return from.Has(key) && !to.Has(key) })

	changed := xslices.Filter(slices.Sorted(maps.Keys(labels.Merge(from, to))), func(key string) bool {
		return from.Has(key) != to.Has(key) || from[key] != to[key]
	})

	path := []string{"machine", "nodeLabels"}
	findings := disrupts("label", path, xslices.Filter(c.Pods, func(p Pod) bool { return p.selects(before) && !p.selects(after) }),
		"after this change to %s, the kubelet's next start would fail the pods whose node selectors no longer match", strings.Join(changed, ", "))

	if lost := xslices.Filter(changed, from.Has); findings == nil && len(lost) > 0 {
		return c.unverifiable(path, "the label "+strings.Join(lost, ", ")+" changes")
	}

	return findings
}

func allows(patterns []string, sysctl string) bool {
	sysctl = strings.ReplaceAll(sysctl, "/", ".")

	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(strings.ReplaceAll(pattern, "/", "."), "*")

		return sysctl == prefix || isPrefix && strings.HasPrefix(sysctl, prefix)
	})
}

func (c change) sysctls() kubelet.Findings {
	forbidden := func(name string) bool {
		return allows(c.from.Settings.AllowedUnsafeSysctls, name) && !allows(c.to.Settings.AllowedUnsafeSysctls, name)
	}

	path := c.to.Key("allowed-unsafe-sysctls", "allowedUnsafeSysctls")
	findings := disrupts("sysctl", path, xslices.Filter(c.Pods, func(p Pod) bool { return slices.ContainsFunc(p.Sysctls, forbidden) }),
		"the kubelet would fail the pods that set a sysctl that is no longer allowed")

	if findings == nil && slices.ContainsFunc(c.from.Settings.AllowedUnsafeSysctls, forbidden) {
		return c.unverifiable(path, "fewer sysctls are allowed")
	}

	return findings
}

func (c change) podLimit() kubelet.Findings {
	limit := func(l *launch.Launch) (int, []string) {
		if perCore := int(l.Settings.PodsPerCore) * c.CPUs; perCore > 0 && perCore < int(l.Settings.MaxPods) {
			return perCore, l.Key("pods-per-core", "podsPerCore")
		}

		return int(l.Settings.MaxPods), l.Key("max-pods", "maxPods")
	}

	before, _ := limit(c.from)
	if after, path := limit(c.to); after < before && after < len(c.Pods) {
		return disrupts("pod-slots", path, c.Pods, "this leaves room for %d of %d pods, so the kubelet would fail %d of these", after, len(c.Pods), len(c.Pods)-after)
	}

	return nil
}

// amount parses a quantity into millicores or bytes.
func amount(name, text string) int64 {
	quantity, _ := resource.ParseQuantity(text)
	if name == "cpu" {
		return quantity.MilliValue()
	}

	return quantity.Value()
}

func formatAmount(name string, n int64) string {
	switch {
	case name == "cpu":
		return fmt.Sprint(n, "m")
	case strings.HasSuffix(name, "inodesFree"), name == "pid.available":
		return fmt.Sprint(n)
	default:
		return fmt.Sprint(n>>20, "Mi")
	}
}

// reservation is the amount that one setting subtracts from the node's allocatable resources.
type reservation struct {
	path   []string
	amount int64
}

// reservations always returns the same settings, in the same order.
func (c change) reservations(l *launch.Launch, name, signal string) []reservation {
	kube := reservation{l.Key("kube-reserved", "kubeReserved", name), amount(name, l.Settings.KubeReserved[name])}
	system := reservation{l.Key("system-reserved", "systemReserved", name), amount(name, l.Settings.SystemReserved[name])}
	last := reservation{l.Key("eviction-hard", "evictionHard", signal), launch.Threshold(l.Settings.EvictionHard[signal], amount(name, c.Status.Capacity[name]))}

	// reservedSystemCPUs overrides the reserved amounts of CPU.
	if listed, _ := cpuset.Parse(l.Settings.ReservedSystemCPUs); name == "cpu" && !listed.IsEmpty() {
		kube.amount, system.amount, last = 0, 0, reservation{l.Key("reserved-cpus", "reservedSystemCPUs"), int64(listed.Size()) * 1000}
	}

	return []reservation{kube, system, last}
}

func (c change) requests() kubelet.Findings {
	return slices.Concat(c.requestsOf("cpu", ""), c.requestsOf("memory", "memory.available"), c.requestsOf("ephemeral-storage", "nodefs.available"))
}

// requestsOf starts from what the kubelet reports as allocatable, which accounts for huge pages too.
func (c change) requestsOf(name, signal string) kubelet.Findings {
	var (
		extra, requested int64
		largest          reservation
		before           = c.reservations(c.from, name, signal)
	)

	for i, after := range c.reservations(c.to, name, signal) {
		added := after.amount - before[i].amount
		extra += added

		if added > largest.amount {
			largest = reservation{after.path, added}
		}
	}

	if extra <= 0 {
		return nil
	}

	users := xslices.Filter(c.Pods, func(p Pod) bool { return amount(name, p.Requests[name]) > 0 })
	for _, pod := range users {
		requested += amount(name, pod.Requests[name])
	}

	allocatable, known := c.Status.Allocatable[name]
	if left := amount(name, allocatable) - extra; known && requested > left {
		return disrupts("requests", largest.path, users, "this leaves %s of %s for pods that request %s, so the kubelet would fail some of these",
			formatAmount(name, max(left, 0)), name, formatAmount(name, requested))
	}

	return c.unverifiable(largest.path, "pods get less "+name)
}

// evictionThresholds also refuses the change on an empty node, which would admit no pod afterwards.
func (c change) evictionThresholds() (findings kubelet.Findings) {
	for _, signal := range slices.Sorted(maps.Keys(c.Usage)) {
		usage := c.Usage[signal]
		if usage.Crosses(c.from.Settings.EvictionHard[signal]) {
			continue
		}

		threshold, path := c.to.Settings.EvictionHard[signal], c.to.Key("eviction-hard", "evictionHard", signal)
		if !usage.Crosses(threshold) && !usage.Crosses(c.from.Settings.EvictionSoft[signal]) {
			threshold, path = c.to.Settings.EvictionSoft[signal], c.to.Key("eviction-soft", "evictionSoft", signal)
		}

		if !usage.Crosses(threshold) {
			continue
		}

		effect := "admit no pod"
		if len(c.Pods) > 0 {
			effect = "evict pods from among " + names(c.Pods)
		}

		findings = append(findings, kubelet.Finding{
			Code: "harm-eviction", Path: path, Hint: "lower the threshold, or use --drain or --force",
			Message: fmt.Sprintf("%s is at %s, already below %s, so the kubelet would %s", signal, formatAmount(signal, usage.Available), threshold, effect),
		})
	}

	return findings
}
