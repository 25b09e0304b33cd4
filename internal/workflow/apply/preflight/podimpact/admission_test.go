package podimpact_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/resources/k8s"
)

func fields(text string) string { return "machine: {kubelet: {extraConfig: {" + text + "}}}" }

func flag(text string) string { return "machine: {kubelet: {extraArgs: {" + text + "}}}" }

// staticPod adds a pod with these fields in its container.
func staticPod(name, container string) string {
	return fmt.Sprintf("machine: {pods: [{metadata: {name: %s}, spec: {containers: [{name: c, image: i, %s}]}}]}", name, container)
}

// mixedNode has a pod of each QoS class, oldest first.
func mixedNode() podimpact.Node {
	node := podimpact.Node{
		CPUs: 4,
		Usage: map[string]launch.Usage{
			"memory.available": {Available: 4 << 30, Capacity: 8 << 30}, "allocatableMemory.available": {Available: 5 << 30, Capacity: 8 << 30},
			"containerfs.available": {Available: 30, Capacity: 100}, "pid.available": {Available: 500, Capacity: 1000}, "nodefs.inodesFree": {},
		},
		Pods: []podimpact.Pod{
			{Name: "n/web", PodStatusSpec: k8s.PodStatusSpec{QOSClass: "BestEffort", HostPorts: []string{"80/TCP"}}},
			{Name: "n/db", PodStatusSpec: k8s.PodStatusSpec{QOSClass: "Guaranteed", Requests: map[string]string{"cpu": "2"}}},
			{Name: "n/gpu", PodStatusSpec: k8s.PodStatusSpec{
				QOSClass: "Burstable", Requests: map[string]string{"cpu": "1", "example.com/gpu": "1"}, FeatureGates: []string{"PodLevelResources"},
			}},
		},
	}

	for i := range node.Pods {
		node.Pods[i].Created = time.Unix(int64(i), 0)
	}

	return node
}

func TestAdmission(t *testing.T) {
	const static = "cpuManagerPolicy: static, "

	full := fields("maxPods: 3")

	for _, c := range []struct {
		base    string
		patches []string
		want    string
	}{
		{"", []string{fields("maxPods: 2")}, "would fail these pods: n/gpu;"},
		{"", []string{staticPod("s", "")}, ""},
		{full, []string{staticPod("s", "")}, "machine.pods: this leaves room for 3 of 4 pods, so to admit default/s-a the kubelet would preempt these pods: n/web;"},
		{full, []string{staticPod("s", ""), fields("maxPods: 4")}, "until the new settings take effect, this leaves room for 3 of 4 pods"},
		{"", []string{staticPod("s", ""), fields("maxPods: 4")}, ""},
		{full, []string{staticPod("s", ""), fields("kubeAPIQPS: 9")}, "machine.pods: this leaves room for 3 of 4 pods, so the kubelet would fail these pods: n/gpu;"},
		{"", []string{staticPod("s", "resources: {limits: {cpu: 1}}")}, "3950m of cpu for pods that request 4000m, so to admit default/s-a the kubelet would preempt these pods: n/gpu;"},
		{"", []string{staticPod("s", "resources: {limits: {cpu: 9}, requests: {cpu: 900m}}")}, ""},
		{"", []string{staticPod("s", "resources: {requests: {memory: 9Gi}}")}, "would fail these pods: default/s-a;"},
		{"", []string{staticPod("s", "ports: [{containerPort: 1, hostPort: 80}]")}, "machine.pods: host port 80/TCP would be held by n/web, so the kubelet would fail the pods that also need it: default/s-a;"},
		{"", []string{"machine: {pods: [{metadata: {name: s}, spec: {nodeSelector: {kubernetes.io/hostname: a}, containers: [{name: c}]}}]}"}, ""},
		{"", []string{"machine: {pods: [{metadata: {name: s}, spec: {nodeSelector: {a: b}, containers: [{name: c}]}}]}"}, "do not match this node: default/s-a;"},
		{"", []string{fields("featureGates: {PodLevelResources: false, AllBeta: false}")}, "featureGates.PodLevelResources: with PodLevelResources off, the kubelet would fail the pods that use it: n/gpu;"},
		{"", []string{fields(static)}, ""},
		{"", []string{fields(static + "reservedSystemCPUs: 0-1")}, "would fail these pods: n/gpu;"},
		{"", []string{fields(static + "cpuManagerPolicyOptions: {full-pcpus-only: 'true'}")}, "cannot be checked: n/db;"},
		{"", []string{fields("memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 484Mi}}]")}, "cannot be checked: n/db;"},
		{"", []string{fields("topologyManagerPolicy: single-numa-node")}, "cannot be checked: n/gpu;"},
		{"", []string{fields(static + "topologyManagerPolicy: restricted")}, "cannot be checked: n/db, n/gpu;"},
		{fields(static), []string{flag("cpu-manager-policy-options: full-pcpus-only=true")}, "extraArgs.cpu-manager-policy-options: the kubelet fails a pod"},
		{"", []string{flag("memory-manager-policy: Static, reserved-memory: '0:memory=484Mi'")}, "extraArgs.memory-manager-policy: the kubelet fails a pod"},
		{"", []string{flag("topology-manager-policy: restricted")}, "extraArgs.topology-manager-policy: the kubelet fails a pod"},
		{fields("topologyManagerPolicy: restricted"), []string{flag("topology-manager-scope: pod")}, "extraArgs.topology-manager-scope: the kubelet fails a pod"},
		{fields(static + "topologyManagerPolicy: restricted"), []string{flag("reserved-cpus: '1'")}, "cannot be checked: n/db, n/gpu;"},
		{fields("topologyManagerPolicy: restricted"), []string{flag("topology-manager-policy: restricted")}, ""},
		{"", []string{fields("evictionHard: {allocatableMemory.available: 4Gi}")}, ""},
		{"", []string{fields("evictionHard: {allocatableMemory.available: 5Gi}")}, "allocatableMemory.available is at 4736Mi, already below 5Gi"},
		{"", []string{fields("kubeReserved: {memory: 4700Mi}")}, "kubeReserved.memory: allocatableMemory.available is at 36Mi, already below 100Mi"},
		{"", []string{fields("evictionHard: {containerfs.available: 31%}")}, "containerfs.available is at"},
		{"", []string{fields("evictionSoft: {pid.available: '501'}, evictionSoftGracePeriod: {pid.available: 1m}")}, "pid.available is at 500"},
		{fields("evictionHard: {}"), []string{fields("evictionHard: {nodefs.inodesFree: 5%}")}, ""},
		{"", []string{fields("evictionHard: {imagefs.available: 16%}")}, "imagefs.available cannot be measured"},
		{"", []string{fields("evictionHard: {imagefs.available: 14%}")}, ""},
	} {
		err := podimpact.Find(launchOf(t, c.base), launchOf(t, append([]string{c.base}, c.patches...)...), mixedNode()).Err()
		if c.want == "" {
			assert.NoError(t, err, c.patches)
		} else {
			assert.ErrorContains(t, err, c.want, c.patches)
		}
	}
}

func TestAnyRestartCanFailAPodWithFullCores(t *testing.T) {
	at := func(patches ...string) *launch.Launch {
		l := launchOf(t, append(patches, fields("cpuManagerPolicy: static, cpuManagerPolicyOptions: {full-pcpus-only: 'true'}"))...)
		l.Spec.Version = "1.34.3"

		return l
	}
	node, restart := mixedNode(), at(fields("kubeAPIQPS: 9"))

	require.ErrorContains(t, podimpact.Find(at(), restart, node).Err(), "more CPUs than are still free, as these may: n/db;")
	assert.Empty(t, podimpact.Find(at(), at("machine: {nodeLabels: {a: b}}"), node))

	node.CPUs = 6
	assert.Empty(t, podimpact.Find(at(), restart, node))

	node.Pods = append(node.Pods, podimpact.Pod{Name: "n/unseen", SpecUnknown: true})
	assert.ErrorContains(t, podimpact.Find(at(), restart, node).Err(), "as these may: n/unseen;")
}

func TestHugePagesCountAsUsedFrom137(t *testing.T) {
	const off = "featureGates: {HugepageAwareEviction: false}"

	at := func(version, settings string) *launch.Launch {
		l := launchOf(t, fields(settings))
		l.Spec.Version = version

		return l
	}

	for _, c := range []struct {
		from, to *launch.Launch
		huge     string
		refused  bool
	}{
		{at("1.36.0", ""), at("1.37.0", ""), "4Gi", true},
		{at("1.37.0", off), at("1.37.0", ""), "4Gi", true},
		{at("1.37.0", ""), at("1.37.0", "evictionHard: {memory.available: 2Gi}"), "3Gi", true},
		{at("1.36.0", ""), at("1.36.0", "evictionHard: {memory.available: 2Gi}"), "3Gi", false},
		{at("1.36.0", ""), at("1.37.0", ""), "3Gi", false},
		{at("1.36.0", ""), at("1.37.0", off), "4Gi", false},
	} {
		node := mixedNode()
		node.Status.Capacity = map[string]string{"hugepages-1Gi": c.huge}

		if err := podimpact.Find(c.from, c.to, node).Err(); c.refused {
			assert.ErrorContains(t, err, "of huge pages count as used")
			assert.True(t, podimpact.NeedsUsage(c.from, c.to))
		} else {
			assert.NoError(t, err)
		}
	}
}

func TestADrainDoesNotAllowANodeThatAdmitsNoPod(t *testing.T) {
	node := mixedNode()
	node.Pods = nil

	for patch, want := range map[string]string{
		"machine: {kubelet: {extraArgs: {max-pods: 0}}}":             "max-pods: this leaves no pod slots",
		fields("kubeReserved: {cpu: 3950m}"):                         "kubeReserved.cpu: this leaves no allocatable cpu",
		fields("evictionHard: {allocatableMemory.available: 100Gi}"): "would admit no pod; the total is only 7808Mi",
		fields("evictionHard: {imagefs.available: 99%}"):             "cannot be measured",
	} {
		found := podimpact.Find(launchOf(t, ""), launchOf(t, "", patch), node)
		require.ErrorContains(t, slices.DeleteFunc(found, podimpact.DrainAvoids).Err(), want)
		assert.Empty(t, podimpact.Find(launchOf(t, patch), launchOf(t, patch, fields("kubeAPIQPS: 9")), node), "it was so before: %s", patch)
	}
}

func TestAStaticPodAndItsMirrorCountOnce(t *testing.T) {
	node := mixedNode()
	node.Pods = append(node.Pods, podimpact.Pod{Name: "default/s-a", PodStatusSpec: k8s.PodStatusSpec{Mirror: true}})
	full := fields("maxPods: 4")
	from := launchOf(t, full, staticPod("s", ""))

	assert.Empty(t, podimpact.Find(from, launchOf(t, full, staticPod("s", "args: [changed]")), node))
	assert.Empty(t, podimpact.Find(from, launchOf(t, full, staticPod("renamed", "")), node))
	assert.Empty(t, podimpact.Find(from, launchOf(t, fields("maxPods: 3")), node))
}

func TestAStaticPodCannotBeCheckedAgainstUnknownPods(t *testing.T) {
	node := podimpact.Node{CPUs: 4, Pods: []podimpact.Pod{{Name: "n/p", SpecUnknown: true}}}

	for container, refused := range map[string]bool{"": false, "resources: {requests: {cpu: 1m}}": true, "ports: [{hostPort: 80}]": true} {
		assert.Equal(t, refused, len(podimpact.Find(launchOf(t, ""), launchOf(t, staticPod("s", container)), node)) > 0, container)
	}
}

func TestRejected(t *testing.T) {
	const tried = "machine: {nodeLabels: {rack: a}, kubelet: {extraConfig: {allowedUnsafeSysctls: [kernel.sem]}}}"

	for name, c := range map[string]struct {
		edit    func(*podimpact.Node)
		patches []string
		want    []string
	}{
		"all fit":             {patches: []string{fields("maxPods: 3")}},
		"the newest go":       {patches: []string{fields("maxPods: 1")}, want: []string{"n/db", "n/gpu"}},
		"a static pod counts": {patches: []string{fields("maxPods: 3"), staticPod("s", "")}, want: []string{"n/gpu"}},
		"and is never named":  {patches: []string{staticPod("s", "resources: {requests: {cpu: 9}}")}},
		"allocatable is not read": {func(n *podimpact.Node) {
			n.Status.Capacity, n.Status.Allocatable = map[string]string{"cpu": "3"}, map[string]string{"cpu": "1m"}
		}, []string{""}, []string{"n/gpu"}},
		"a terminating pod": {func(n *podimpact.Node) { n.Pods[1].Terminating = true }, []string{fields("maxPods: 1")}, []string{"n/gpu"}},
		"a label of the tried revision": {func(n *podimpact.Node) {
			n.Status.Labels, n.Pods[0].NodeSelectors, n.Pods[1].NodeSelectors = map[string]string{"rack": "a", "zone": "b"}, []string{"rack=a"}, []string{"zone=b"}
		}, []string{""}, []string{"n/web"}},
		"unknown labels": {func(n *podimpact.Node) { n.Pods[0].NodeSelectors = []string{"zone=b"} }, []string{""}, nil},
		"sysctls": {func(n *podimpact.Node) {
			n.Pods[0].Sysctls, n.Pods[1].Sysctls = []string{"kernel.sem"}, []string{"net.safe_in_a_later_release"}
		}, []string{""}, []string{"n/web"}},
	} {
		node := mixedNode()
		if c.edit != nil {
			c.edit(&node)
		}

		assert.Equal(t, c.want, podimpact.Rejected(launchOf(t, tried), launchOf(t, c.patches...), node), name)
	}
}

func TestGoingBackWithoutARestartSparesAPodThatDidNotMatchBefore(t *testing.T) {
	node := mixedNode()
	node.Status.Labels, node.Pods[0].NodeSelectors = map[string]string{"zone": "b"}, []string{"removed-by=admin"}

	assert.Empty(t, podimpact.Rejected(launchOf(t, ""), launchOf(t, ""), node))
	assert.Equal(t, []string{"n/web"}, podimpact.Rejected(launchOf(t, fields("kubeAPIQPS: 9")), launchOf(t, ""), node))
}
