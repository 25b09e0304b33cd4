package kubelet_test

import (
	"strings"
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestDiffChanges(t *testing.T) {
	from := valid(t, arg("max-pods", "5"), config(`{"evictionHard":{"memory.available":"1Gi"}}`))
	to := valid(t, arg("cluster-dns", "::1", "::2"), config(`{"evictionHard":{"memory.available":"2Gi"},"evictionSoft":{}}`))
	to.Image, to.Awaits, to.CredentialProviderConfig = "kubelet:1", []string{"x"}, `{"providers":[1]}`
	to.ExtraMounts = []k8s.Mount{{Source: "/a", Destination: "/b", UIDMappings: []k8s.IDMapping{{Size: 1}}}}

	changes, _ := kubelet.Diff(from, to)
	assert.Equal(t, []kubelet.Change{
		{Key: "--cluster-dns", Path: []string{"args", "cluster-dns"}, To: `["::1","::2"]`},
		{Key: "--max-pods", Path: []string{"args", "max-pods"}, From: `"5"`},
		{Key: "evictionHard.memory.available", Path: []string{"config", "evictionHard", "memory.available"}, From: `"1Gi"`, To: `"2Gi"`},
		{Key: "evictionSoft", Path: []string{"config", "evictionSoft"}, To: `{}`},
		{Key: "credentialProviderConfig.providers", Path: []string{"credentialProviderConfig", "providers"}, To: `[1]`},
		{Key: "extraMounts", Path: []string{"extraMounts"}, To: `[{"destination":"/b","source":"/a","uidMappings":[{"containerID":0,"hostID":0,"size":1}]}]`},
		{Key: "image", Path: []string{"image"}, To: `"kubelet:1"`},
	}, changes)
}

func TestDiffCosts(t *testing.T) {
	same := func(*kubelet.Inputs) {}
	rack := func(name string) edit { return labels(map[string]string{"rack": name}) }
	static := func(more string) edit { return config(`{"cpuManagerPolicy":"static"` + more + `}`) }
	memory := func(node string) edit {
		return config(`{"memoryManagerPolicy":"Static","reservedMemory":[{"numaNode":` + node + `,"limits":{"memory":"484Mi"}}]}`)
	}
	threshold := func(value string) edit {
		return config(`{"mergeDefaultEvictionSettings":true,"evictionHard":{"nodefs.available":"` + value + `"}}`)
	}

	for i, tc := range []struct {
		from, to edit
		want     string
	}{
		{same, same, ""},
		{same, rack("a"), ""},
		{rack("a"), rack("b"), "label-removed"},
		{same, taints(k8s.Taint{Key: "a", Effect: "NoSchedule"}), "taints"},
		{same, config(`{"maxPods":200}`), "restart"},
		{config(`{"maxPods":50}`), arg("max-pods", "50"), "restart"},
		{same, arg("max-pods", "50"), "restart less-room"},
		{same, config(`{"podsPerCore":2}`), "restart less-room"},
		{same, config(`{"kubeReserved":{"memory":"1Gi"}}`), "restart less-room"},
		{same, arg("hostname-override", "node-b"), "restart new-node"},
		{same, arg("hostname-override", "Node-A"), "restart"},
		{same, standalone, "restart registration"},
		{standalone, same, "restart registration"},
		{same, config(`{"cgroupDriver":"systemd"}`), "restart pods-restart"},
		{same, config(`{"cgroupDriver":"cgroupfs"}`), "restart"},
		{same, arg("root-dir", "/data"), "restart pods-restart"},
		{same, version("1.33.4"), "restart version"},
		{same, arg("cpu-manager-policy", "static"), "restart cpu-manager-state"},
		{static(""), same, "restart cpu-manager-state cpus-stay-pinned"},
		{static(`,"reservedSystemCPUs":0`), static(`,"reservedSystemCPUs":1`), "restart cpu-manager-state"},
		{static(""), static(`,"cpuManagerPolicyOptions":{"strict-cpu-reservation":true}`), "restart cpu-manager-state"},
		{static(""), static(`,"kubeReserved":{"cpu":"100m"}`), "restart less-room"},
		{same, memory("0"), "restart memory-manager-state alignment"},
		{memory("0"), memory("1"), "restart memory-manager-state alignment"},
		{same, threshold("20%"), "restart less-room earlier-eviction"},
		{same, threshold("1Gi"), "restart less-room earlier-eviction"},
		{same, threshold("5%"), "restart"},
		{same, threshold("100%"), "restart"},
		{same, config(`{"evictionSoft":{"pid.available":"10"},"evictionSoftGracePeriod":{"pid.available":"1m"}}`), "restart earlier-eviction"},
		{arg("allowed-unsafe-sysctls", "net.*"), same, "restart sysctl-removed"},
		{same, config(`{"featureGates":{"PodLevelResources":false}}`), "restart feature-gate-off"},
		{same, config(`{"topologyManagerPolicy":"single-numa-node"}`), "restart alignment"},
		{same, config(`{"enableDebuggingHandlers":false}`), "restart logs-and-exec"},
		{same, arg("enable-debugging-handlers", "false"), "restart logs-and-exec"},
		{same, config(`{"enableServer":false}`), "restart logs-and-exec"},
		{same, arg("enable-server", "false"), "restart logs-and-exec"},
		{same, config(`{"serverTLSBootstrap":true}`), "restart logs-and-exec"},
		{same, arg("rotate-server-certificates", "true"), "restart logs-and-exec"},
		{config(`{"enableServer":false}`), same, "restart"},
		{config(`{"enableServer":false}`), config(`{"enableServer":false,"enableDebuggingHandlers":false}`), "restart"},
	} {
		_, costs := kubelet.Diff(valid(t, tc.from), valid(t, tc.to))
		assert.Equal(t, tc.want, strings.Join(xslices.Map(costs, func(c kubelet.Cost) string { return c.Code }), " "), "case %d", i)
	}
}

func TestDiffSkipsValuesThatAreTooSlowToParse(t *testing.T) {
	_, costs := kubelet.Diff(k8s.KubeletSpecSpec{}, k8s.KubeletSpecSpec{Config: `{"reservedSystemCPUs":"0-9999999999","kubeReserved":{"memory":"1e999999999"}}`})
	assert.Equal(t, []kubelet.Cost{{Code: "restart", Message: "restarts the kubelet"}}, costs)
}
