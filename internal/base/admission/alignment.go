package admission

import (
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// The policies that reject a pod which they cannot align to cores or NUMA nodes. Admit does not
// model them: the outcome depends on the host's topology and on each earlier assignment.
//
// The static CPU policy alone needs no entry. It runs out of CPUs only when the requests exceed what is allocatable.
const (
	FullCores      = "full-pcpus-only"
	MemoryNUMA     = "the Static memory manager policy"
	TopologyPolicy = "the topology manager policy"
)

// MayMisalign reports whether one of the kubelet's alignment policies applies to a pod.
func (k Kubelet) MayMisalign(policy string, pod Pod) bool {
	guaranteed := pod.QOS == corev1.PodQOSGuaranteed
	cpus := guaranteed && k.pinsCPUs() && pod.Uses(CPU) >= 1000
	memory := guaranteed && k.pinsMemory()

	return map[string]bool{FullCores: cpus, MemoryNUMA: memory, TopologyPolicy: cpus || memory || pod.usesDevices()}[policy]
}

func (p Pod) usesDevices() bool {
	for name := range p.Requests {
		if strings.Contains(name, "/") {
			return true
		}
	}

	return false
}

func (k Kubelet) pinsCPUs() bool   { return k.CPUManagerPolicy == "static" }
func (k Kubelet) pinsMemory() bool { return k.MemoryManagerPolicy == "Static" }

func (k Kubelet) needsFullCores() bool {
	on, _ := strconv.ParseBool(k.CPUManagerPolicyOptions[FullCores])

	return on && k.pinsCPUs()
}

func (k Kubelet) needsNUMAAlignment() bool {
	return k.TopologyManagerPolicy == "restricted" || k.TopologyManagerPolicy == "single-numa-node"
}

// reassignsCPUs reports whether pods get their exclusive CPUs anew.
func (t transition) reassignsCPUs() bool {
	wholeCPUs := func(k Kubelet) int64 { return (total(k.reservations(CPU, nil)) + 999) / 1000 }

	return t.to.pinsCPUs() && (!t.from.pinsCPUs() || t.from.ReservedSystemCPUs != t.to.ReservedSystemCPUs ||
		wholeCPUs(t.from) != wholeCPUs(t.to) || !maps.Equal(t.from.CPUManagerPolicyOptions, t.to.CPUManagerPolicyOptions))
}

func (t transition) reassignsMemory() bool {
	return t.to.pinsMemory() && (!t.from.pinsMemory() || !equality.Semantic.DeepEqual(t.from.ReservedMemory, t.to.ReservedMemory))
}

func (t transition) alignment() (risks []Risk) {
	cpus, memory := t.reassignsCPUs(), t.reassignsMemory()
	topology := t.from.TopologyManagerPolicy != t.to.TopologyManagerPolicy || t.from.TopologyManagerScope != t.to.TopologyManagerScope

	if cpus && t.to.needsFullCores() {
		risks = append(risks, Risk{Cause{Alignment, FullCores}, setting("cpu-manager-policy-options", "cpuManagerPolicyOptions", FullCores)})
	}

	if memory {
		risks = append(risks, Risk{Cause{Alignment, MemoryNUMA}, setting("memory-manager-policy", "memoryManagerPolicy")})
	}

	if t.to.needsNUMAAlignment() && (cpus || memory || topology) {
		risks = append(risks, Risk{Cause{Alignment, TopologyPolicy}, setting("topology-manager-policy", "topologyManagerPolicy")})
	}

	return risks
}
