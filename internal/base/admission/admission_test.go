package admission_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/internal/base/flags"
)

type resources = admission.Resources

func kubeletWith(t *testing.T, fields string, args ...string) admission.Kubelet {
	settings := &v1beta1.KubeletConfiguration{MaxPods: 110, EnforceNodeAllocatable: []string{"pods"}}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), settings))

	return admission.Kubelet{KubeletConfiguration: settings, Flags: flags.Parse(args), Minor: 34}
}

func TestAllocatable(t *testing.T) {
	capacity := resources{"cpu": 4000, "memory": 1000, "ephemeral-storage": 500, "hugepages-2Mi": 100, "example.com/gpu": 1, "pods": 7}
	all := resources{"pods": 110, "cpu": 4000, "memory": 900, "ephemeral-storage": 500, "hugepages-2Mi": 100}
	assert.Equal(t, all, kubeletWith(t, "").Allocatable(capacity))
	assert.Equal(t, resources{"pods": 110}, kubeletWith(t, "podsPerCore: 1").Allocatable(nil))

	for fields, want := range map[string]resources{
		"podsPerCore: 2":                                                           {"pods": 8},
		"podsPerCore: 2, maxPods: 5":                                               {"pods": 5},
		"kubeReserved: {cpu: '9'}":                                                 {"cpu": 0},
		"kubeReserved: {memory: 7Ei}":                                              {"memory": 0},
		"kubeReserved: {cpu: 100m}, systemReserved: {cpu: '1'}":                    {"cpu": 2900},
		"kubeReserved: {cpu: 100m}, reservedSystemCPUs: 0-1":                       {"cpu": 2000},
		"evictionHard: {memory.available: 10%, nodefs.available: '50'}":            {"memory": 800, "ephemeral-storage": 450},
		"evictionSoft: {memory.available: 10%}, evictionHard: {pid.available: 9%}": {"memory": 900},
	} {
		assert.Subset(t, kubeletWith(t, fields).Allocatable(capacity), want, fields)
	}

	assert.Equal(t, all, kubeletWith(t, "evictionHard: {memory.available: 10%}", "--experimental-allocatable-ignore-eviction=true").Allocatable(capacity))
}

func TestAdmit(t *testing.T) {
	type pod = admission.Pod

	at := func(second int64) time.Time { return time.Unix(second, 0) }
	cpu := func(name string, second, millicores int64, class corev1.PodQOSClass) pod {
		return pod{Name: name, Created: at(second), Requests: resources{"cpu": millicores}, QOS: class}
	}
	critical := func(millicores int64) pod {
		return pod{Name: "critical", Created: at(9), Priority: 2e9, Requests: resources{"cpu": millicores}}
	}
	idle, small, large, guaranteed := cpu("idle", 1, 0, "BestEffort"), cpu("small", 2, 100, "Burstable"), cpu("large", 3, 400, "Burstable"), cpu("guaranteed", 4, 500, "Guaranteed")

	for name, c := range map[string]struct {
		fields string
		pods   []pod
		want   string
	}{
		"all fit":                       {"maxPods: 4", []pod{idle, small, large, guaranteed}, ""},
		"the newest are rejected":       {"maxPods: 2", []pod{guaranteed, large, small, idle}, "large:pods guaranteed:pods"},
		"static pods come first":        {"maxPods: 1", []pod{idle, {Name: "static", Static: true, Created: at(9)}}, "idle:pods"},
		"pods of one second tie":        {"maxPods: 2", []pod{idle, small, cpu("twin", 2, 0, "")}, "twin:pods or small"},
		"a later, smaller pod fits":     {"kubeReserved: {cpu: 700m}", []pod{small, large, cpu("late", 5, 200, "")}, "large:cpu"},
		"no request always fits":        {"kubeReserved: {cpu: '1'}", []pod{idle, small}, "small:cpu"},
		"BestEffort gives up its slot":  {"maxPods: 3", []pod{idle, small, large, critical(0)}, "idle:pods by critical"},
		"then the smaller Burstable":    {"maxPods: 2", []pod{small, large, critical(0)}, "small:pods by critical"},
		"equal victims tie":             {"maxPods: 2", []pod{idle, cpu("twin", 2, 0, "BestEffort"), critical(0)}, "idle:pods by critical or twin"},
		"one pod rather than two":       {"", []pod{idle, small, large, guaranteed, critical(200)}, "large:cpu by critical"},
		"two rather than a Guaranteed":  {"", []pod{small, large, guaranteed, critical(500)}, "large:cpu by critical small:cpu by critical"},
		"Guaranteed, and the rest":      {"", []pod{small, large, guaranteed, critical(600)}, "guaranteed:cpu by critical small:cpu by critical"},
		"too large to preempt for":      {"", []pod{small, critical(1001)}, "critical:cpu"},
		"critical pods are spared":      {"maxPods: 2", []pod{{Name: "static", Static: true}, {Name: "first", Priority: 2e9}, critical(0)}, "critical:pods"},
		"unless of a lower priority":    {"maxPods: 1", []pod{critical(0), {Name: "node", Created: at(10), Priority: 2e9 + 1000}}, "critical:pods by node"},
		"a host port":                   {"", []pod{{Name: "a", HostPorts: []string{"80/TCP"}}, {Name: "b", Priority: 2e9, HostPorts: []string{"80/TCP@::1"}}}, "b:80/TCP@::1 by a"},
		"other addresses and protocols": {"", []pod{{Name: "a", HostPorts: []string{"80/TCP@::2", "80/UDP"}}, {Name: "b", HostPorts: []string{"80/TCP@::1"}}}, ""},
		"a rejected pod frees its slot": {"maxPods: 1", []pod{{Name: "a", NodeSelectors: []string{"rack=b"}}, {Name: "b", NodeSelectors: []string{"rack=b", "rack=a"}}}, "a:"},
		"sysctls": {"allowedUnsafeSysctls: [net.core.*]", []pod{
			{Name: "a", Sysctls: []string{"net/core/somaxconn", "net.ipv4.tcp_rmem"}}, {Name: "b", Sysctls: []string{"kernel.sem"}},
		}, "b:"},
		"a feature gate": {"featureGates: {PodLevelResources: false}", []pod{idle, {Name: "a", FeatureGates: []string{"PodLevelResources"}}}, "a:PodLevelResources"},
	} {
		node := admission.Node{Capacity: resources{"cpu": 1000}, Labels: map[string]string{"rack": "a"}}
		got := xslices.Map(kubeletWith(t, c.fields).Admit(node, admission.StartOrder(c.pods)), func(r admission.Rejection) string {
			return strings.Join(append([]string{strings.TrimSuffix(r.Pod+":"+r.Name+" by "+r.By, " by ")}, r.Ties...), " or ")
		})
		assert.Equal(t, c.want, strings.Join(got, " "), name)
	}
}

func TestFeatureGatesByRelease(t *testing.T) {
	for _, c := range []struct {
		minor       int
		gate, gates string
		rejects     bool
	}{
		{28, "SidecarContainers", "", true},
		{28, "SidecarContainers", "AllAlpha: true", false},
		{29, "SidecarContainers", "", false},
		{32, "SidecarContainers", "AllBeta: false", true},
		{32, "SidecarContainers", "AllBeta: false, SidecarContainers: true", false},
		{33, "SidecarContainers", "AllBeta: false", false},
		{33, "PodLevelResources", "", false},
		{34, "PodLevelResources", "", false},
		{34, "PodLevelResources", "AllBeta: false", true},
	} {
		k := kubeletWith(t, "featureGates: {"+c.gates+"}")
		k.Minor = c.minor
		assert.Equal(t, c.rejects, len(k.Admit(admission.Node{}, []admission.Pod{{FeatureGates: []string{c.gate}}})) > 0, c)
	}
}

func TestPortsAndGatesOfAPod(t *testing.T) {
	var pod corev1.Pod

	require.NoError(t, json.Unmarshal([]byte(`{"spec": {"resources": {"requests": {"cpu": "1"}},
  "initContainers": [{"ports": [{"hostPort": 1}]}, {"restartPolicy": "Always", "ports": [{"hostPort": 2, "hostIP": "0.0.0.0"}]}],
  "containers": [{"ports": [{"hostPort": 3, "protocol": "UDP", "hostIP": "10.0.0.1"}, {"containerPort": 4}]}]}}`), &pod))
	assert.Equal(t, []string{"2/TCP", "3/UDP@10.0.0.1"}, admission.HostPorts(&pod.Spec))
	assert.Equal(t, []string{"PodLevelResources", "SidecarContainers"}, admission.FeatureGates(&pod))
	assert.Empty(t, admission.FeatureGates(&corev1.Pod{}))

	pod.Spec.HostNetwork = true
	assert.Contains(t, admission.HostPorts(&pod.Spec), "4/TCP")
}

func TestThreshold(t *testing.T) {
	for text, want := range map[string]int64{"10%": 200, "0.5%": 10, "1Ki": 1024, "100%": 0, "0%": 0, "": 0} {
		assert.Equal(t, want, admission.Threshold(text, 2000), text)
	}

	assert.True(t, admission.Usage{Available: 199, Capacity: 2000}.Crosses("10%"))
	assert.False(t, admission.Usage{Available: 200, Capacity: 2000}.Crosses("10%"))
}

func TestRisks(t *testing.T) {
	const (
		static = "cpuManagerPolicy: static, "
		full   = static + "cpuManagerPolicyOptions: {full-pcpus-only: 'true'}, "
		strict = "topologyManagerPolicy: restricted, "
	)

	// offline is with an unknown capacity.
	for _, c := range []struct{ from, to, offline, live string }{
		{"", "maxPods: 200", "", ""},
		{"", "podsPerCore: 50", "max-pods", ""},
		{"", "podsPerCore: 5", "max-pods", "pods-per-core"},
		{"kubeReserved: {cpu: '1'}", "systemReserved: {cpu: '1'}", "", ""},
		{"", "kubeReserved: {memory: '1'}, systemReserved: {memory: '2'}", "system-reserved", "system-reserved"},
		{"evictionHard: {memory.available: '200'}", "evictionHard: {memory.available: 10%}", "eviction-hard eviction-hard", "eviction-hard"},
		{"evictionHard: {pid.available: 10%}", "evictionHard: {pid.available: 100%}, evictionSoft: {pid.available: '1'}", "eviction-soft", "eviction-soft"},
		{"allowedUnsafeSysctls: [net.core.*]", "allowedUnsafeSysctls: [net.*]", "", ""},
		{"allowedUnsafeSysctls: [net.*]", "allowedUnsafeSysctls: [net.core.*]", "allowed-unsafe-sysctls", "allowed-unsafe-sysctls"},
		{"", static, "", ""},
		{static, full, "cpu-manager-policy-options", "cpu-manager-policy-options"},
		{full, full + "maxPods: 200", "", ""},
		{full + "reservedSystemCPUs: '0'", full + "reservedSystemCPUs: '1'", "cpu-manager-policy-options", "cpu-manager-policy-options"},
		{"", "topologyManagerPolicy: best-effort", "", ""},
		{strict, strict + "topologyManagerScope: pod", "topology-manager-scope", "topology-manager-scope"},
		{strict, strict + "topologyManagerPolicyOptions: {prefer-closest-numa-nodes: 'true'}", "", ""},
		{full, full + "featureGates: {PodLevelResourceManagers: true}", "cpu-manager-policy-options", "cpu-manager-policy-options"},
		{strict, strict + "memoryManagerPolicy: Static", "memory-manager-policy topology-manager-policy", "memory-manager-policy topology-manager-policy"},
	} {
		flagsOf := func(capacity resources) string {
			risks := admission.Risks(kubeletWith(t, c.from), kubeletWith(t, c.to), capacity)

			return strings.Join(xslices.Map(risks, func(r admission.Risk) string { return r.Flag }), " ")
		}
		assert.Equal(t, c.offline, flagsOf(nil), fmt.Sprint(c))
		assert.Equal(t, c.live, flagsOf(resources{"cpu": 4000, "memory": 1000}), fmt.Sprint(c))
	}
}

func TestAGateTurnsOnAnAlignmentPolicy(t *testing.T) {
	for _, c := range []struct {
		settings, before, after string
		from, to                int
	}{
		{"memoryManagerPolicy: Static", "MemoryManager: false", "", 31, 31},
		{"memoryManagerPolicy: Static", "AllBeta: false", "AllBeta: false", 31, 32},
		{"topologyManagerPolicy: restricted", "TopologyManager: false", "", 26, 26},
		{"cpuManagerPolicy: static, cpuManagerPolicyOptions: {full-pcpus-only: 'true'}", "CPUManager: false", "", 25, 25},
		{"memoryManagerPolicy: Static", "", "AllAlpha: true", 36, 36},
		{"memoryManagerPolicy: Static", "", "AllBeta: true", 37, 37},
	} {
		from, to := kubeletWith(t, c.settings+", featureGates: {"+c.before+"}"), kubeletWith(t, c.settings+", featureGates: {"+c.after+"}")
		from.Minor, to.Minor = c.from, c.to

		if risks := admission.Risks(from, to, nil); assert.Len(t, risks, 1, c) {
			assert.Equal(t, admission.Alignment, risks[0].Kind, c)
		}

		assert.Empty(t, admission.Risks(to, to, nil), c)
	}
}

func TestRejectsAtRestart(t *testing.T) {
	const full = "cpuManagerPolicy: static, cpuManagerPolicyOptions: {full-pcpus-only: 'true'}, "

	pods := []admission.Pod{
		{Name: "small", QOS: "Guaranteed", Requests: resources{"cpu": 2000}},
		{Name: "large", QOS: "Guaranteed", Requests: resources{"cpu": 6000}},
		{Name: "shared", QOS: "Burstable", Requests: resources{"cpu": 5000}},
	}

	for _, c := range []struct {
		settings string
		minor    int
		cpus     int64
		want     string
	}{
		{full + "kubeReserved: {cpu: 1100m}", 36, 16, ""},
		{full + "kubeReserved: {cpu: 1100m}", 36, 14, "large"},
		{full + "kubeReserved: {cpu: 1100m}", 36, 10, "small large"},
		{full + "reservedSystemCPUs: 0-1", 36, 16, "large"},
		{full + "kubeReserved: {cpu: 1100m}", 37, 10, ""},
		{"cpuManagerPolicy: static, kubeReserved: {cpu: 1100m}", 36, 10, ""},
	} {
		k := kubeletWith(t, c.settings)
		k.Minor = c.minor

		rejected := k.RejectsAtRestart(admission.Node{Capacity: resources{"cpu": c.cpus * 1000}}, pods)
		assert.Equal(t, c.want, strings.Join(xslices.Map(rejected, func(p admission.Pod) string { return p.Name }), " "), c)
	}
}
