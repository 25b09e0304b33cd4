package harm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

func (s subject) slots() kubelet.Findings {
	limit := func(l *launch.Launch) (int, []string) {
		if perCore := int(l.Settings.PodsPerCore) * s.CPUs; perCore > 0 && perCore < int(l.Settings.MaxPods) {
			return perCore, l.Key("pods-per-core", "podsPerCore")
		}

		return int(l.Settings.MaxPods), l.Key("max-pods", "maxPods")
	}

	before, _ := limit(s.from)
	if after, path := limit(s.to); after < before && after < len(s.Pods) {
		return hurts("pod-slots", path, s.Pods, "that leaves room for %d of %d pods, so the kubelet would fail %d of these", after, len(s.Pods), len(s.Pods)-after)
	}

	return nil
}

// amount is in thousandths of a CPU, or in bytes.
func amount(name, text string) int64 {
	quantity, _ := resource.ParseQuantity(text)
	if name == "cpu" {
		return quantity.MilliValue()
	}

	return quantity.Value()
}

func readable(name string, n int64) string {
	switch {
	case name == "cpu":
		return fmt.Sprint(n, "m")
	case strings.HasSuffix(name, "inodesFree"), name == "pid.available":
		return fmt.Sprint(n)
	default:
		return fmt.Sprint(n>>20, "Mi")
	}
}

// share is one setting's part in what is kept from pods.
type share struct {
	path   []string
	amount int64
}

// withheld always returns the same settings, in the same order.
func (s subject) withheld(l *launch.Launch, name, signal string) []share {
	kube := share{l.Key("kube-reserved", "kubeReserved", name), amount(name, l.Settings.KubeReserved[name])}
	system := share{l.Key("system-reserved", "systemReserved", name), amount(name, l.Settings.SystemReserved[name])}
	last := share{l.Key("eviction-hard", "evictionHard", signal), launch.Threshold(l.Settings.EvictionHard[signal], amount(name, s.Status.Capacity[name]))}

	// A list of CPUs replaces the amounts.
	if listed, _ := cpuset.Parse(l.Settings.ReservedSystemCPUs); name == "cpu" && !listed.IsEmpty() {
		kube.amount, system.amount, last = 0, 0, share{l.Key("reserved-cpus", "reservedSystemCPUs"), int64(listed.Size()) * 1000}
	}

	return []share{kube, system, last}
}

func (s subject) requests() kubelet.Findings {
	return slices.Concat(s.requestsOf("cpu", ""), s.requestsOf("memory", "memory.available"), s.requestsOf("ephemeral-storage", "nodefs.available"))
}

// requestsOf starts from what the kubelet reports as allocatable, which accounts for huge pages too.
func (s subject) requestsOf(name, signal string) kubelet.Findings {
	var (
		more    int64
		largest share
		before  = s.withheld(s.from, name, signal)
	)

	for i, after := range s.withheld(s.to, name, signal) {
		added := after.amount - before[i].amount
		if more += added; added > largest.amount {
			largest = share{after.path, added}
		}
	}

	if more <= 0 {
		return nil
	}

	var requested int64

	users := xslices.Filter(s.Pods, func(p Pod) bool { return amount(name, p.Requests[name]) > 0 })
	for _, pod := range users {
		requested += amount(name, pod.Requests[name])
	}

	allocatable, known := s.Status.Allocatable[name]
	if left := amount(name, allocatable) - more; known && requested > left {
		return hurts("requests", largest.path, users, "that leaves %s of %s for pods that request %s, so the kubelet would fail some of these",
			readable(name, max(left, 0)), name, readable(name, requested))
	}

	return s.doubt(largest.path, "that leaves pods less "+name)
}

// thresholds objects also on an empty node, which would admit no pod afterwards.
func (s subject) thresholds() kubelet.Findings {
	var found kubelet.Findings

	for _, signal := range slices.Sorted(maps.Keys(s.Usage)) {
		usage := s.Usage[signal]
		if usage.Crosses(s.from.Settings.EvictionHard[signal]) {
			continue
		}

		threshold, path := s.to.Settings.EvictionHard[signal], s.to.Key("eviction-hard", "evictionHard", signal)
		if !usage.Crosses(threshold) && !usage.Crosses(s.from.Settings.EvictionSoft[signal]) {
			threshold, path = s.to.Settings.EvictionSoft[signal], s.to.Key("eviction-soft", "evictionSoft", signal)
		}

		if !usage.Crosses(threshold) {
			continue
		}

		effect := "admit no pod"
		if len(s.Pods) > 0 {
			effect = "evict pods from among " + names(s.Pods)
		}

		found = append(found, kubelet.Finding{
			Code: "harm-eviction", Path: path, Hint: "lower the threshold, or use --drain or --force",
			Message: fmt.Sprintf("%s is at %s, already below %s, so the kubelet would %s", signal, readable(signal, usage.Available), threshold, effect),
		})
	}

	return found
}
