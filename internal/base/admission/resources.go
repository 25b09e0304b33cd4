package admission

import (
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"
)

// The resources whose allocatable amount depends on the kubelet's settings.
const (
	Pods    = "pods"
	CPU     = "cpu"
	Memory  = "memory"
	Storage = "ephemeral-storage"
	// PIDs can be reserved, but pods do not request them.
	PIDs = "pid"
)

// Resources holds amounts by resource name: millicores of CPU, and bytes or a count of anything else.
type Resources map[string]int64

// ParseResources converts quantities to amounts.
func ParseResources(quantities map[string]string) Resources {
	amounts := make(Resources, len(quantities))
	for name, text := range quantities {
		amounts[name] = amount(name, text)
	}

	return amounts
}

func amount(name, text string) int64 {
	// More than any host has, and small enough that a sum over all pods cannot overflow.
	const limit = math.MaxInt64 >> 12

	switch quantity, _ := resource.ParseQuantity(text); {
	case quantity.CmpInt64(limit) > 0:
		return limit
	case name == CPU:
		return min(quantity.MilliValue(), limit)
	default:
		return quantity.Value()
	}
}

// Uses returns how much of a resource the pod takes.
func (p Pod) Uses(name string) int64 {
	if name == Pods {
		return 1
	}

	return p.Requests[name]
}

// shortfall returns what r lacks for a pod to fit.
func (r Resources) shortfall(pod Pod) Resources {
	missing := Resources{}

	for name, free := range r {
		if used := pod.Uses(name); used > free {
			missing[name] = used - free
		}
	}

	return missing
}

func (r Resources) add(pod Pod, sign int64) {
	for name := range r {
		r[name] += sign * pod.Uses(name)
	}
}

const hugePagesPrefix = "hugepages-"

// hugePages returns the bytes in huge pages of all sizes.
func (r Resources) hugePages() (total int64) {
	for name, amount := range r {
		if strings.HasPrefix(name, hugePagesPrefix) {
			total += amount
		}
	}

	return total
}

// Allocatable returns what the kubelet leaves for pods. It omits extended resources, which device
// plugins report whatever the settings are.
func (k Kubelet) Allocatable(capacity Resources) Resources {
	allocatable := Resources{}
	allocatable[Pods], _ = k.podSlots(capacity)

	for name, total := range capacity {
		if strings.HasPrefix(name, hugePagesPrefix) {
			allocatable[name] = total
		}
	}

	for _, name := range []string{CPU, Memory, Storage} {
		left, known := capacity[name]
		if !known {
			continue
		}

		for _, r := range k.reservations(name, capacity) {
			left -= r.amount
		}

		if name == Memory {
			left -= capacity.hugePages()
		}

		allocatable[name] = max(left, 0)
	}

	return allocatable
}

func (k Kubelet) podSlots(capacity Resources) (int64, Setting) {
	if perCore := int64(k.PodsPerCore) * capacity[CPU] / 1000; perCore > 0 && perCore < int64(k.MaxPods) {
		return perCore, setting("pods-per-core", "podsPerCore")
	}

	return max(int64(k.MaxPods), 0), setting("max-pods", "maxPods")
}

// reservation is the amount that one setting takes from a resource's capacity.
type reservation struct {
	Setting

	amount int64
}

// reservations always returns the same number of entries, so that those of two kubelets can be compared.
func (k Kubelet) reservations(name string, capacity Resources) []reservation {
	kube := reservation{setting("kube-reserved", "kubeReserved", name), amount(name, k.KubeReserved[name])}
	system := reservation{setting("system-reserved", "systemReserved", name), amount(name, k.SystemReserved[name])}
	signal, threshold := k.reservedThreshold(name)
	last := reservation{hardThreshold(signal), Threshold(threshold, capacity[name])}

	// reservedSystemCPUs overrides the reserved amounts of CPU.
	if listed, _ := cpuset.Parse(k.ReservedSystemCPUs); name == CPU && !listed.IsEmpty() {
		kube.amount, system.amount, last = 0, 0, reservation{setting("reserved-cpus", "reservedSystemCPUs"), int64(listed.Size()) * 1000}
	}

	return []reservation{kube, system, last}
}

// reservedThreshold returns the hard eviction threshold that the kubelet keeps free of requests for a resource.
func (k Kubelet) reservedThreshold(name string) (signal, threshold string) {
	if ignored, _ := strconv.ParseBool(k.Flags.Get("experimental-allocatable-ignore-eviction")); ignored {
		return "", ""
	}

	signal = map[string]string{Memory: memoryAvailable, Storage: "nodefs.available"}[name]

	return signal, k.EvictionHard[signal]
}
