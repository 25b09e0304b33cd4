package admission

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// systemClusterCritical is the lowest priority of a critical pod.
const systemClusterCritical = 2_000_000_000

func (p Pod) critical() bool { return p.Static || p.Priority >= systemClusterCritical }

// mayPreempt spares static pods. The kubelet does too, unless their manifests set a priority.
func (p Pod) mayPreempt(other Pod) bool {
	return p.critical() && !other.Static && (!other.critical() || p.Priority > other.Priority)
}

// qosRank is highest for the class that is preempted last.
func (p Pod) qosRank() int {
	return slices.Index([]corev1.PodQOSClass{corev1.PodQOSBurstable, corev1.PodQOSGuaranteed}, p.QOS) + 1
}

// preempt returns the pods that the kubelet kills to free what is missing for pod, or none if that
// is impossible. From each QoS class it takes only what all the lower classes together cannot free.
func preempt(pod Pod, admitted []Pod, missing Resources) (victims []Pod) {
	var classes [3][]Pod

	for _, other := range admitted {
		if pod.mayPreempt(other) {
			classes[other.qosRank()] = append(classes[other.qosRank()], other)
		}
	}

	for rank, candidates := range slices.Backward(classes[:]) {
		left := missing.without(slices.Concat(victims, slices.Concat(classes[:rank]...))...)

		for len(left) > 0 {
			if len(candidates) == 0 {
				return nil
			}

			best := slices.MinFunc(candidates, left.compareVictims)
			candidates = slices.DeleteFunc(candidates, func(p Pod) bool { return p.Name == best.Name })
			victims, left = append(victims, best), left.without(best)
		}
	}

	return victims
}

// without returns what is still missing once the pods are gone.
func (r Resources) without(pods ...Pod) Resources {
	left := maps.Clone(r)
	for _, pod := range pods {
		left.add(pod, -1)
	}

	maps.DeleteFunc(left, func(_ string, amount int64) bool { return amount <= 0 })

	return left
}

// compareVictims puts first the pod that frees the most of what is missing, and then the smaller one.
func (r Resources) compareVictims(a, b Pod) int {
	var difference float64

	for name, missing := range r {
		unmet := func(p Pod) float64 { return math.Pow(float64(max(missing-p.Uses(name), 0))/float64(missing), 2) }
		difference += unmet(a) - unmet(b)
	}

	return cmp.Or(cmp.Compare(difference, 0), cmp.Compare(a.Uses(Memory), b.Uses(Memory)), cmp.Compare(a.Uses(CPU), b.Uses(CPU)))
}

// sameRank returns the pods that are as good a victim as the chosen one. The kubelet picks among them in no fixed order.
func sameRank(pod, victim Pod, admitted []Pod, missing Resources) (names []string) {
	for _, other := range admitted {
		if pod.mayPreempt(other) && other.qosRank() == victim.qosRank() && missing.compareVictims(other, victim) == 0 {
			names = append(names, other.Name)
		}
	}

	return names
}
