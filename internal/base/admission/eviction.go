package admission

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	memoryAvailable = "memory.available"
	// AllocatableMemory is the signal for the memory that is left in the pods' cgroup. Its Usage is
	// measured against all of the host's memory, so that it holds for any reservations.
	AllocatableMemory = "allocatableMemory.available"
)

// Usage is the available and total amount of the resource behind an eviction signal.
type Usage struct{ Available, Capacity int64 }

// Crosses reports whether the kubelet would evict pods under this threshold.
func (u Usage) Crosses(threshold string) bool { return u.Available < Threshold(threshold, u.Capacity) }

// Threshold converts an eviction threshold to an amount. It returns 0 for a disabled one, such as "100%".
func Threshold(text string, capacity int64) int64 {
	if number, isPercentage := strings.CutSuffix(text, "%"); isPercentage && text != "100%" {
		percent, _ := strconv.ParseFloat(number, 64)

		return int64(float64(capacity) * percent / 100)
	}

	return amount("", text)
}

// raised reports whether a threshold may be reached sooner than before, on a host of any size.
func raised(from, to string) bool {
	const anyCapacity = 1 << 40

	before, after := Threshold(from, anyCapacity), Threshold(to, anyCapacity)

	return after > 0 && (after > before || strings.HasSuffix(from, "%") != strings.HasSuffix(to, "%"))
}

func hardThreshold(signal string) Setting { return setting("eviction-hard", "evictionHard", signal) }

func softThreshold(signal string) Setting { return setting("eviction-soft", "evictionSoft", signal) }

const hugePagesGate = "HugepageAwareEviction"

// subtractsHugePages reports whether the host's huge pages count as used for memory.available.
func (k Kubelet) subtractsHugePages() bool {
	return k.Minor >= 37 && k.enables(gate{name: hugePagesGate, beta: 37})
}

// Pressure is an eviction threshold that a node has crossed.
type Pressure struct {
	Setting
	Usage

	Signal, Threshold string
	Hard              bool
	// HugePages is the amount that was subtracted for them.
	HugePages int64
}

// Permanent reports whether the node would stay under pressure even if it used none of the resource.
func (p Pressure) Permanent() bool { return Threshold(p.Threshold, p.Capacity) >= p.Capacity }

// Pressures returns at most one crossed threshold for each measured signal, a hard one if possible.
func (k Kubelet) Pressures(measured map[string]Usage, capacity Resources) (pressures []Pressure) {
	for _, signal := range slices.Sorted(maps.Keys(measured)) {
		usage := measured[signal]
		thresholds := []Pressure{
			{Setting: hardThreshold(signal), Threshold: k.EvictionHard[signal], Hard: true},
			{Setting: softThreshold(signal), Threshold: k.EvictionSoft[signal]},
		}

		var huge int64

		// The capacity behind a percentage is the available memory plus the working set, so it shrinks too.
		if signal == memoryAvailable && k.subtractsHugePages() {
			huge = capacity.hugePages()
			usage = Usage{Available: max(usage.Available-huge, 0), Capacity: usage.Capacity - min(usage.Available, huge)}
		}

		// The pods' cgroup is then limited to what is not reserved, and the host's threshold applies to it too.
		if signal == AllocatableMemory && slices.Contains(k.EnforceNodeAllocatable, "pods") {
			reserved := amount(Memory, k.KubeReserved[Memory]) + amount(Memory, k.SystemReserved[Memory])
			usage = Usage{Available: max(usage.Available-reserved, 0), Capacity: max(usage.Capacity-reserved, 0)}
			thresholds = slices.Insert(thresholds, 1, Pressure{Setting: hardThreshold(memoryAvailable), Threshold: k.EvictionHard[memoryAvailable], Hard: true})
		}

		if i := slices.IndexFunc(thresholds, func(p Pressure) bool { return usage.Crosses(p.Threshold) }); i >= 0 {
			thresholds[i].Signal, thresholds[i].Usage, thresholds[i].HugePages = signal, usage, huge
			pressures = append(pressures, thresholds[i])
		}
	}

	return pressures
}
