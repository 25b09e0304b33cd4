// Package admission models which pods a kubelet admits, preempts and evicts.
//
// Risks compares two kubelets and needs no pods, so `keelson diff` can report it. Admit applies the
// same settings to the pods on a node, for preflight and rollbacks. The package is in this layer
// because pkg/kubelet uses it.
package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/base/flags"
)

// Kubelet is a kubelet's effective settings.
type Kubelet struct {
	*v1beta1.KubeletConfiguration

	// Flags is read only for the settings that have no config field.
	Flags flags.Set
	// Minor is the 34 of 1.34.3.
	Minor int
}

// Node is what admission needs to know about a node.
type Node struct {
	// Capacity omits the resources whose capacity is unknown. Any request for those fits.
	Capacity Resources
	Labels   labels.Set
}

// Pod is what admission needs to know about a pod.
type Pod struct {
	Name     string
	Created  time.Time
	Static   bool
	Priority int32
	QOS      corev1.PodQOSClass
	Requests Resources
	// HostPorts are written as HostPorts returns them.
	HostPorts []string
	// NodeSelectors are label selectors. If there are any, the node has to match one.
	NodeSelectors []string
	Sysctls       []string
	FeatureGates  []string
}

// Kind is the kind of a Cause.
type Kind int

// Each comment says what the name of such a Cause is.
const (
	Resource    Kind = iota // a resource, such as "pods" or "cpu"
	HostPort                // a port
	Label                   // a label, or nothing in a Rejection
	Sysctl                  // a pattern, or nothing in a Rejection
	FeatureGate             // a feature gate
	Eviction                // an eviction signal
	Alignment               // one of FullCores, MemoryNUMA and TopologyPolicy
)

// Cause is why a kubelet does not run a pod.
type Cause struct {
	Kind Kind
	Name string
}

// Rejection is a pod that a kubelet rejects or preempts.
type Rejection struct {
	Cause

	Pod string
	// By is the pod that preempts it, or that holds its host port.
	By string
	// Ties are the pods that the kubelet may choose in its place, because it ranks them the same.
	Ties []string
}

// StartOrder returns the pods in the order in which a starting kubelet admits them: static pods, and then the oldest first.
func StartOrder(pods []Pod) []Pod {
	return slices.SortedFunc(slices.Values(pods), func(a, b Pod) int {
		switch {
		case a.Static == b.Static:
			return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
		case a.Static:
			return -1
		default:
			return 1
		}
	})
}

// Admit offers the pods to the kubelet one by one, and returns those that it rejects or preempts.
func (k Kubelet) Admit(node Node, pods []Pod) (rejections []Rejection) {
	var admitted []Pod

	free := k.Allocatable(node.Capacity)

	for _, pod := range pods {
		if rejection, found := k.checkSpec(pod, node.Labels, admitted); found {
			rejections = append(rejections, rejection)

			continue
		}

		if missing := free.shortfall(pod); len(missing) > 0 {
			cause := Cause{Resource, slices.Min(slices.Collect(maps.Keys(missing)))}

			victims := preempt(pod, admitted, missing)
			if len(victims) == 0 {
				rejections = append(rejections, Rejection{Cause: cause, Pod: pod.Name, Ties: sameAge(pod, admitted, cause.Name)})

				continue
			}

			for _, victim := range victims {
				admitted = slices.DeleteFunc(admitted, func(p Pod) bool { return p.Name == victim.Name })
				rejections = append(rejections, Rejection{Cause: cause, Pod: victim.Name, By: pod.Name, Ties: sameRank(pod, victim, admitted, missing)})
				free.add(victim, 1)
			}
		}

		admitted = append(admitted, pod)
		free.add(pod, -1)
	}

	return rejections
}

// checkSpec finds the causes for which even a critical pod is rejected.
func (k Kubelet) checkSpec(pod Pod, node labels.Set, admitted []Pod) (Rejection, bool) {
	if slices.ContainsFunc(pod.Sysctls, func(name string) bool { return !k.isSafe(name) && !k.AllowsUnsafeSysctl(name) }) {
		return Rejection{Cause: Cause{Kind: Sysctl}, Pod: pod.Name}, true
	}

	if i := slices.IndexFunc(pod.FeatureGates, k.rejectsUsersOf); i >= 0 {
		return Rejection{Cause: Cause{FeatureGate, pod.FeatureGates[i]}, Pod: pod.Name}, true
	}

	if !pod.selects(node) {
		return Rejection{Cause: Cause{Kind: Label}, Pod: pod.Name}, true
	}

	for _, port := range pod.HostPorts {
		if i := slices.IndexFunc(admitted, func(p Pod) bool { return p.holds(port) }); i >= 0 {
			return Rejection{Cause: Cause{HostPort, port}, Pod: pod.Name, By: admitted[i].Name}, true
		}
	}

	return Rejection{}, false
}

// sameAge returns the pods that could have come after pod, since creation times are whole seconds.
func sameAge(pod Pod, admitted []Pod, resource string) (names []string) {
	for _, other := range admitted {
		if !pod.Static && !other.Static && other.Created.Equal(pod.Created) && other.Uses(resource) > 0 {
			names = append(names, other.Name)
		}
	}

	return names
}

func (p Pod) selects(node labels.Set) bool {
	return len(p.NodeSelectors) == 0 || slices.ContainsFunc(p.NodeSelectors, func(text string) bool {
		selector, err := labels.Parse(text)

		return err == nil && selector.Matches(node)
	})
}
