package admission

import (
	"maps"
	"strconv"
	"strings"

	"github.com/siderolabs/gen/xslices"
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

// FullCoresSetting is the setting that turns on FullCores.
func FullCoresSetting() Setting {
	return setting("cpu-manager-policy-options", "cpuManagerPolicyOptions", FullCores)
}

// RechecksFreeCPUs reports whether the kubelet, at every start, requires as many free CPUs as a running container
// already holds. From 1.37 it first looks whether the container has its CPUs.
func (k Kubelet) RechecksFreeCPUs() bool { return k.needsFullCores() && k.Minor < 37 }

// RejectsAtRestart returns the pods that may fail that check. It errs towards rejection: it takes each
// pod for one container, and each CPU in reservedSystemCPUs for a core with two threads.
func (k Kubelet) RejectsAtRestart(node Node, pods []Pod) []Pod {
	if !k.RechecksFreeCPUs() {
		return nil
	}

	free := node.Capacity[CPU]/1000 - k.reservedCPUs()
	if k.ReservedSystemCPUs != "" {
		free -= k.reservedCPUs()
	}

	pinned := xslices.Filter(pods, func(pod Pod) bool { return k.MayMisalign(FullCores, pod) })
	for _, pod := range pinned {
		free -= pod.Uses(CPU) / 1000
	}

	return xslices.Filter(pinned, func(pod Pod) bool { return pod.Uses(CPU)/1000 > free })
}

func (k Kubelet) reservedCPUs() int64 { return (total(k.reservations(CPU, nil)) + 999) / 1000 }

func (k Kubelet) pinsCPUs() bool {
	return k.CPUManagerPolicy == "static" && k.enables(gate{name: "CPUManager", locked: 26})
}

func (k Kubelet) pinsMemory() bool {
	return k.MemoryManagerPolicy == "Static" && k.enables(gate{name: "MemoryManager", locked: 32})
}

// pinsPodLevelResources reports whether the managers also serve the pods that have pod-level resources.
func (k Kubelet) pinsPodLevelResources() bool {
	const name = "PodLevelResourceManagers"

	on, set := k.FeatureGates[name]
	if !set {
		on = k.Minor == 36 && k.FeatureGates["AllAlpha"] || k.Minor >= 37 && k.FeatureGates["AllBeta"]
	}

	return on
}

func (k Kubelet) needsFullCores() bool {
	on, _ := strconv.ParseBool(k.CPUManagerPolicyOptions[FullCores])

	return on && k.pinsCPUs()
}

func (k Kubelet) needsNUMAAlignment() bool {
	strict := k.TopologyManagerPolicy == "restricted" || k.TopologyManagerPolicy == "single-numa-node"

	return strict && k.enables(gate{name: "TopologyManager", locked: 27})
}

func (t transition) pinsMorePods() bool {
	return t.to.pinsPodLevelResources() && !t.from.pinsPodLevelResources()
}

// reassignsCPUs reports whether pods get their exclusive CPUs anew.
func (t transition) reassignsCPUs() bool {
	return t.to.pinsCPUs() && (!t.from.pinsCPUs() || t.pinsMorePods() || t.from.ReservedSystemCPUs != t.to.ReservedSystemCPUs ||
		t.from.reservedCPUs() != t.to.reservedCPUs() || !maps.Equal(t.from.CPUManagerPolicyOptions, t.to.CPUManagerPolicyOptions))
}

func (t transition) reassignsMemory() bool {
	return t.to.pinsMemory() && (!t.from.pinsMemory() || t.pinsMorePods() || !equality.Semantic.DeepEqual(t.from.ReservedMemory, t.to.ReservedMemory))
}

// alignment ignores topologyManagerPolicyOptions: none of them affects whether a pod is admitted.
func (t transition) alignment() (risks []Risk) {
	cpus, memory := t.reassignsCPUs(), t.reassignsMemory()
	policy := !t.from.needsNUMAAlignment() || t.from.TopologyManagerPolicy != t.to.TopologyManagerPolicy

	if cpus && t.to.needsFullCores() {
		risks = append(risks, Risk{Cause{Alignment, FullCores}, FullCoresSetting()})
	}

	if memory {
		risks = append(risks, Risk{Cause{Alignment, MemoryNUMA}, setting("memory-manager-policy", "memoryManagerPolicy")})
	}

	switch cause := (Cause{Alignment, TopologyPolicy}); {
	case !t.to.needsNUMAAlignment():
	case cpus || memory || policy:
		risks = append(risks, Risk{cause, setting("topology-manager-policy", "topologyManagerPolicy")})
	case t.from.TopologyManagerScope != t.to.TopologyManagerScope:
		risks = append(risks, Risk{cause, setting("topology-manager-scope", "topologyManagerScope")})
	}

	return risks
}
