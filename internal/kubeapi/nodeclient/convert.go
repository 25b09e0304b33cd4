package nodeclient

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/kvutils"
	xmaps "github.com/siderolabs/gen/maps"
	"github.com/siderolabs/gen/xslices"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/resources/k8s"
)

// NodeStatus converts the snapshot to a resource spec.
func (s Snapshot) NodeStatus() k8s.NodeStatusSpec {
	spec := k8s.NodeStatusSpec{Nodename: s.Name, Stale: !s.Live, ServerVersion: s.ServerVersion}
	if s.Err != nil {
		spec.StaleReason = s.Err.Error()
	}

	node := s.Node
	if node == nil {
		return spec
	}

	spec.UID, spec.Unschedulable, spec.Labels = string(node.UID), node.Spec.Unschedulable, maps.Clone(node.Labels)
	spec.Capacity, spec.Allocatable = quantities(node.Status.Capacity), quantities(node.Status.Allocatable)

	for _, c := range node.Status.Conditions {
		// The agent's own condition is computed from this resource, and a reader would take its True for a fault.
		if c.Type == ConditionType {
			continue
		}

		spec.Ready = spec.Ready || c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		spec.Conditions = append(spec.Conditions, k8s.NodeCondition{
			Type: string(c.Type), Status: string(c.Status), Reason: c.Reason, Message: c.Message,
			Heartbeat: c.LastHeartbeatTime.UTC(), Since: c.LastTransitionTime.UTC(),
		})
	}

	for _, address := range node.Status.Addresses {
		spec.Addresses = append(spec.Addresses, k8s.NodeAddress{Type: string(address.Type), Address: address.Address})
	}

	for _, cidr := range node.Spec.PodCIDRs {
		if subnet, err := netip.ParsePrefix(cidr); err == nil {
			spec.PodSubnets = append(spec.PodSubnets, subnet)
		}
	}

	for _, t := range node.Spec.Taints {
		spec.Taints = append(spec.Taints, k8s.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
	}

	return spec
}

func quantities(list corev1.ResourceList) map[string]string {
	return xmaps.Map(list, func(name corev1.ResourceName, q apiresource.Quantity) (string, string) {
		return string(name), q.String()
	})
}

// Pod is the part of a Kubernetes Pod that the agent keeps in memory.
type Pod struct {
	k8s.PodStatusSpec

	// ID is NAMESPACE/NAME.
	ID string
	// Labels are copied on write, so the resource and its history share them.
	Labels resource.Labels
}

// PodOf converts a Kubernetes Pod.
func PodOf(from *corev1.Pod) *Pod {
	p := &Pod{ID: from.Namespace + "/" + from.Name, PodStatusSpec: k8s.PodStatusSpec{
		UID: string(from.UID), Phase: string(from.Status.Phase), Reason: from.Status.Reason, Message: from.Status.Message,
		Created: from.CreationTimestamp.UTC(), Priority: ptr.Deref(from.Spec.Priority, 0), QOSClass: string(from.Status.QOSClass),
		HostPorts: admission.HostPorts(&from.Spec), FeatureGates: admission.FeatureGates(from),
		Terminating: from.DeletionTimestamp != nil, NodeSelectors: nodeSelectors(&from.Spec), RestartPolicy: string(from.Spec.RestartPolicy),
		Requests: quantities(resourcehelper.PodRequests(from, resourcehelper.PodResourcesOptions{UseStatusResources: true})),
		Ready: slices.ContainsFunc(from.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}}
	_, p.Mirror = from.Annotations[corev1.MirrorPodAnnotationKey]

	p.Labels.Do(func(own kvutils.TempKV) {
		for key, value := range from.Labels {
			own.Set(key, value)
		}
	})

	for _, container := range slices.Concat(from.Status.InitContainerStatuses, from.Status.ContainerStatuses) {
		p.Restarts += int(container.RestartCount)
	}

	if owner := metav1.GetControllerOfNoCopy(from); owner != nil {
		p.Owner = owner.Kind + "/" + owner.Name
	}

	if security := from.Spec.SecurityContext; security != nil {
		p.Sysctls = xslices.Map(security.Sysctls, func(s corev1.Sysctl) string { return s.Name })
	}

	return p
}

// StaticPod returns the pod that the kubelet of a node makes from a manifest. It fills in the manifest's defaults.
func StaticPod(manifest *corev1.Pod, node string) *Pod {
	manifest.Name, manifest.Namespace, manifest.Spec.NodeName = manifest.Name+"-"+node, cmp.Or(manifest.Namespace, metav1.NamespaceDefault), node
	manifest.Status = corev1.PodStatus{QOSClass: corev1.PodQOSGuaranteed}

	for _, containers := range [][]corev1.Container{manifest.Spec.InitContainers, manifest.Spec.Containers} {
		for i := range containers {
			// A limit without a request is also the request.
			resources, requests := &containers[i].Resources, corev1.ResourceList{}
			maps.Copy(requests, resources.Limits)
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests

			// Static pods are not preempted, so BestEffort need not be told from Burstable.
			for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
				if limit := resources.Limits[name]; limit.IsZero() || !limit.Equal(requests[name]) {
					manifest.Status.QOSClass = ""
				}
			}
		}
	}

	pod := PodOf(manifest)
	pod.Mirror = true

	return pod
}

// nodeSelectors returns label selectors of which the Node must match at least one to run the pod.
// It returns none if the pod accepts any labels.
func nodeSelectors(spec *corev1.PodSpec) []string {
	terms := [][]corev1.NodeSelectorRequirement{nil}

	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms = nil

		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			if canMatch(term, spec.NodeName) {
				terms = append(terms, term.MatchExpressions)
			}
		}
	}

	var selectors []string

	for _, term := range terms {
		parts := append([]string{labels.Set(spec.NodeSelector).String()}, xslices.Map(term, requirementText)...)

		selector := strings.Trim(strings.Join(parts, ","), ",")
		if selector == "" {
			return nil
		}

		selectors = append(selectors, selector)
	}

	return selectors
}

// canMatch is false for an empty term, and for one that names another node. The name is the only
// field that matchFields supports.
func canMatch(term corev1.NodeSelectorTerm, node string) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) > 0 && !slices.ContainsFunc(term.MatchFields, func(r corev1.NodeSelectorRequirement) bool {
		return slices.Contains(r.Values, node) != (r.Operator == corev1.NodeSelectorOpIn)
	})
}

// requirementText relies on the API server's validation: Exists and DoesNotExist have no values.
func requirementText(r corev1.NodeSelectorRequirement) string {
	formats := map[corev1.NodeSelectorOperator]string{"In": "%s in (%s)", "NotIn": "%s notin (%s)", "DoesNotExist": "!%s%s", "Gt": "%s>%s", "Lt": "%s<%s"}

	return fmt.Sprintf(cmp.Or(formats[r.Operator], "%s%s"), r.Key, strings.Join(r.Values, ","))
}
