package podimpact

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Node is the current state of the node.
type Node struct {
	// Status is zero if the API server has never been reached.
	Status k8s.NodeStatusSpec
	// Pods holds those that have not ended.
	Pods []Pod
	// CPUs and Usage, which is keyed by eviction signal, are measured on the host.
	CPUs  int
	Usage map[string]launch.Usage
}

// Pod is a pod that a restarted kubelet would have to admit.
type Pod struct {
	k8s.PodStatusSpec

	Name string
	// SpecUnknown is set for a cluster pod that is known only from the container runtime.
	SpecUnknown bool
}

// capacity prefers what the kubelet has reported, which includes huge pages.
func (n Node) capacity() admission.Resources {
	capacity := admission.Resources{
		admission.CPU:     int64(n.CPUs) * 1000,
		admission.Memory:  n.Usage["memory.available"].Capacity,
		admission.Storage: n.Usage["nodefs.available"].Capacity,
	}
	maps.DeleteFunc(capacity, func(_ string, amount int64) bool { return amount == 0 })
	maps.Copy(capacity, admission.ParseResources(n.Status.Capacity))

	return capacity
}

// kubeletOf takes a kubelet of an unknown version for a new one.
func kubeletOf(l *launch.Launch) admission.Kubelet {
	return admission.Kubelet{KubeletConfiguration: l.Settings, Flags: flags.Parse(l.Spec.Args), Minor: cmp.Or(launch.MinorVersion(l.Spec.Version), math.MaxInt)}
}

// side is the node as it is under one of the two launches.
type side struct {
	admission.Kubelet

	node admission.Node
	// pods are in the order in which the kubelet admits them.
	pods []admission.Pod
}

func (s side) admit() []admission.Rejection { return s.Admit(s.node, s.pods) }

// sides returns the node before and after the change. The pods of machine.pods come from their
// manifests, since their mirror pods may be missing or out of date.
func (c change) sides(restart bool) (before, after side) {
	before.Kubelet, after.Kubelet = kubeletOf(c.from), kubeletOf(c.to)
	before.node = admission.Node{Capacity: c.capacity(), Labels: c.labelsUnder(c.from)}
	after.node = admission.Node{Capacity: before.node.Capacity, Labels: c.labelsUnder(c.to)}

	var (
		added   []admission.Pod
		managed = map[string]bool{}
	)

	for _, manifest := range c.from.Pods {
		pod := c.staticPod(manifest)
		before.pods, managed[pod.Name] = append(before.pods, pod), true
	}

	for id, manifest := range c.to.Pods {
		pod := c.staticPod(manifest)
		if managed[pod.Name] = true; restart || manifest == c.from.Pods[id] {
			after.pods = append(after.pods, pod)
		} else {
			added = append(added, pod)
		}
	}

	for _, pod := range c.Pods {
		if !pod.Mirror || !managed[pod.Name] {
			modeled := pod.model()
			// Any other sysctl of a running pod is one that this kubelet considers safe.
			modeled.Sysctls = xslices.Filter(pod.Sysctls, before.AllowsUnsafeSysctl)
			before.pods, after.pods = append(before.pods, modeled), append(after.pods, modeled)
		}
	}

	// A kubelet that keeps running admits a new or changed static pod after all the others.
	before.pods, after.pods = admission.StartOrder(before.pods), slices.Concat(admission.StartOrder(after.pods), admission.StartOrder(added))

	return before, after
}

// labelsUnder returns the Node's labels once those of a launch have replaced the current ones.
func (c change) labelsUnder(l *launch.Launch) labels.Set {
	all := labels.Merge(labels.Set{
		corev1.LabelHostname: l.Nodename(), corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH,
		"beta.kubernetes.io/os": runtime.GOOS, "beta.kubernetes.io/arch": runtime.GOARCH,
	}, c.Status.Labels)

	for key := range c.from.NodeLabels() {
		delete(all, key)
	}

	return labels.Merge(all, l.NodeLabels())
}

// staticPod names a pod as the current kubelet does. A rename of the node is a finding of its own.
func (c change) staticPod(manifest k8s.Document) admission.Pod {
	var pod corev1.Pod

	_ = json.Unmarshal([]byte(manifest), &pod) // loading the config has checked it
	static := nodeclient.StaticPod(&pod, c.from.Nodename())

	return Pod{Name: static.ID, PodStatusSpec: static.PodStatusSpec}.model()
}

func (p Pod) model() admission.Pod {
	// A pod that the API server has not told us about is newer than those that it has.
	if p.SpecUnknown {
		p.Created = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	}

	return admission.Pod{
		Name: p.Name, Created: p.Created, Static: p.Mirror, Priority: p.Priority, QOS: corev1.PodQOSClass(p.QOSClass),
		Requests: admission.ParseResources(p.Requests), HostPorts: p.HostPorts, NodeSelectors: p.NodeSelectors,
		Sysctls: p.Sysctls, FeatureGates: p.FeatureGates,
	}
}
