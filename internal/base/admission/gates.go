package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// gate is a feature gate without which the kubelet rejects the pods that use the feature. With most
// other gates off, it admits such a pod and leaves its containers running.
type gate struct {
	name string
	// checked is the first release that rejects, beta the first where the gate is on by default,
	// and locked the first where it is always on, or 0.
	checked, beta, locked int
	usedBy                func(*corev1.Pod) bool
}

func gates() []gate {
	return []gate{
		{"PodLevelResources", 34, 34, 0, resourcehelper.IsPodLevelResourcesSet},
		{"SidecarContainers", 28, 29, 33, func(p *corev1.Pod) bool { return slices.ContainsFunc(p.Spec.InitContainers, isSidecar) }},
	}
}

func isSidecar(init corev1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// FeatureGates returns the gates that must be on for the kubelet to admit a pod.
func FeatureGates(pod *corev1.Pod) (names []string) {
	for _, g := range gates() {
		if g.usedBy(pod) {
			names = append(names, g.name)
		}
	}

	return names
}

func (k Kubelet) rejectsUsersOf(name string) bool {
	return slices.ContainsFunc(gates(), func(g gate) bool { return g.name == name && k.Minor >= g.checked && !k.enables(g) })
}

func (k Kubelet) enables(g gate) bool {
	if g.locked != 0 && k.Minor >= g.locked {
		return true
	}

	group := "AllAlpha"
	if k.Minor >= g.beta {
		group = "AllBeta"
	}

	for _, name := range []string{g.name, group} {
		if on, set := k.FeatureGates[name]; set {
			return on
		}
	}

	return k.Minor >= g.beta
}
