package kubelet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

func everything(in *kubelet.Inputs) {
	c, p := &in.Config, &in.Profile
	c.Image = "registry.example/kubelet:v1.34.3"
	c.ControlPlane, c.CloudProviderExternal, c.DefaultRuntimeSeccompProfileEnabled, c.DiskQuotaSupport = true, true, true, true
	c.DisableManifestsDirectory, c.HasStaticPods = true, true
	c.ExtraMounts = []k8s.Mount{{Source: "/srv", Destination: "/srv", Type: "bind", Options: []string{"rshared"}}}
	c.NodeLabels = map[string]string{"rack": "a"}
	c.NodeTaints = []k8s.Taint{{Key: "pool", Value: "batch", Effect: "NoSchedule"}}
	c.CredentialProviderConfig = oneProvider
	p.KubeletBinary, p.Awaits, p.CgroupDriver, p.Mode = "/usr/bin/kubelet", []string{"containerd"}, "systemd", host.ModeContainer
	p.SystemCgroups, p.KubeletCgroups, p.StaticPodListURL = "/system", "/kubelet", "https://pods.example/list"
}

func TestGoldenSpecs(t *testing.T) {
	for name, in := range map[string]kubelet.Inputs{
		"worker":      worker(),
		"worker-1.25": worker(version("1.25.3"), providers(oneProvider)),
		"standalone":  worker(standalone, func(in *kubelet.Inputs) { in.Config.HasClusterCA = false }),
		"everything":  worker(everything, dualStack, arg("v", "2"), config(`{"maxPods":50}`)),
	} {
		t.Run(name, func(t *testing.T) {
			spec, findings := kubelet.Build(in)
			require.Empty(t, findings)

			text, err := yaml.Marshal(spec)
			require.NoError(t, err)
			golden(t, name+".yaml", string(text))
		})
	}
}

func TestSettings(t *testing.T) {
	type want = map[string]string

	const total, critical = "shutdownGracePeriod", "shutdownGracePeriodCriticalPods"

	quota := func(in *kubelet.Inputs) { in.Config.DiskQuotaSupport = true }
	image := func(ref string) edit { return func(in *kubelet.Inputs) { in.Config.Image = ref } }
	pool := taints(k8s.Taint{Key: "pool", Value: "batch", Effect: "NoSchedule"}, k8s.Taint{Key: "gpu", Effect: "NoExecute"})

	for name, tc := range map[string]struct {
		edits []edit
		want  want
	}{
		"underscores are dashes": {[]edit{arg("max_pods", "9")}, want{"--max-pods": "9"}},
		"a list repeats a flag":  {[]edit{arg("cluster-dns", "10.0.0.2", "10.0.0.1")}, want{"--cluster-dns": "10.0.0.2 10.0.0.1"}},
		"an empty list is none":  {[]edit{arg("node-ip")}, want{"--node-ip": "192.0.2.20"}},
		"a value with a dash":    {[]edit{arg("oom-score-adj", "-900")}, want{"--oom-score-adj": "-900"}},
		"root-dir is allowed":    {[]edit{arg("root-dir", "/data")}, want{"--root-dir": "/data"}},
		"node-ip wins":           {[]edit{arg("node_ip", "192.0.2.9")}, want{"--node-ip": "192.0.2.9"}},
		"cloud-provider wins":    {[]edit{externalCloud, arg("cloud-provider", "")}, want{"--cloud-provider": ""}},
		"no empty node-ip":       {[]edit{func(in *kubelet.Inputs) { in.NodeIPs = nil }}, want{"--node-ip": "absent"}},
		"one node IP where two are fatal": {
			[]edit{externalCloud, dualStack, version("1.26.0")}, want{"--node-ip": "192.0.2.20"},
		},
		"provider flags are allowed without a provider": {
			[]edit{arg("image-credential-provider-config", "/p.yaml"), arg("image-credential-provider-bin-dir", "/p")},
			want{"--image-credential-provider-config": "/p.yaml"},
		},
		"labels merge by key": {
			[]edit{labels(want{"a": "1", "b": "1", "node-role.kubernetes.io/x": "", "app.kubernetes.io/y": "z"}), arg("node-labels", "b=2", "c=3")},
			want{"--node-labels": "a=1,b=2,c=3"},
		},
		"only restricted labels": {[]edit{labels(want{"node-role.kubernetes.io/x": ""})}, want{"--node-labels": "absent"}},
		"taints merge into the field by key": {
			[]edit{pool, config(`{"registerWithTaints":[{"key":"pool","effect":"NoExecute"}]}`)},
			want{"registerWithTaints": `[{"effect":"NoExecute","key":"pool"},{"effect":"NoExecute","key":"gpu"}]`},
		},
		"taints merge into the flag": {
			[]edit{pool, arg("register-with-taints", "x:NoSchedule")},
			want{"--register-with-taints": "x:NoSchedule,pool=batch:NoSchedule,gpu:NoExecute", "registerWithTaints": "absent"},
		},
		"the version comes from the tag": {
			[]edit{version(""), image("registry.example/kubelet:v1.26.1")},
			want{"--container-runtime-endpoint": "unix:///run/containerd/containerd.sock", "containerRuntimeEndpoint": "absent"},
		},
		"the binary's version overrides the tag": {[]edit{image("registry.example/kubelet:v1.26.1")}, want{"--container-runtime-endpoint": "absent"}},
		"an unparsable tag means the newest":     {[]edit{version(""), image("kubelet:edge")}, want{"--container-runtime-endpoint": "absent"}},
		"standalone keeps a CA": {
			[]edit{standalone}, want{"authentication.x509.clientCAFile": `"/etc/kubernetes/pki/ca.crt"`},
		},
		"no manifests directory": {
			[]edit{func(in *kubelet.Inputs) { in.Config.DisableManifestsDirectory = true }}, want{"staticPodPath": "absent"},
		},
		"zeros survive": {
			[]edit{config(`{"readOnlyPort":0,"oomScoreAdj":0,"serializeImagePulls":false,"podCIDR":"","enforceNodeAllocatable":[],"evictionSoft":{}}`)},
			want{"readOnlyPort": "0", "oomScoreAdj": "0", "podCIDR": `""`, "enforceNodeAllocatable": "[]", "evictionSoft": "{}", "syncFrequency": "absent"},
		},
		"some zeros are unset": {
			[]edit{config(`{"address":"","clusterDomain":"","clusterDNS":[],"systemReserved":{},"logging":{"format":""},
				"streamingConnectionIdleTimeout":"0s","tlsMinVersion":""}`)},
			want{
				"address": `"0.0.0.0"`, "clusterDomain": `"cluster.local"`, "clusterDNS": `["10.96.0.10"]`, "systemReserved.pid": `"100"`,
				"logging.format": `"json"`, "streamingConnectionIdleTimeout": `"5m0s"`, "tlsMinVersion": `"VersionTLS13"`,
			},
		},
		"the user overrides defaults": {
			[]edit{everything, config(`{"failSwapOn":true,"cgroupDriver":"cgroupfs","systemReserved":{"cpu":"1"},"logging":{"verbosity":3}}`)},
			want{"failSwapOn": "true", "cgroupDriver": `"cgroupfs"`, "systemReserved": `{"cpu":"1"}`, "logging": `{"format":"json","verbosity":3}`},
		},
		"loose spellings": {
			[]edit{config(`{"kubeReserved":{"cpu":1.10},"reservedSystemCPUs":0,"cpuManagerPolicy":"static","maxPods":1e2,
				"cpuManagerPolicyOptions":{"full-pcpus-only":true},"failSwapOn":"yes","cpuCFSQuota":"Off","syncFrequency":0}`)},
			want{
				"kubeReserved.cpu": `"1.10"`, "reservedSystemCPUs": `"0"`, "cpuManagerPolicyOptions.full-pcpus-only": `"true"`,
				"failSwapOn": "true", "cpuCFSQuota": "false", "syncFrequency": `"0s"`, "maxPods": "100",
			},
		},
		"a short shutdown": {[]edit{config(`{"shutdownGracePeriod":"4s"}`)}, want{total: `"4s"`, critical: `"4s"`}},
		"no shutdown":      {[]edit{config(`{"shutdownGracePeriod":"0s"}`)}, want{total: `"0s"`, critical: `"0s"`}},
		"no critical time": {[]edit{config(`{"shutdownGracePeriodCriticalPods":"0s"}`)}, want{total: `"30s"`, critical: `"0s"`}},
		"shutdown by priority": {
			[]edit{config(`{"shutdownGracePeriodByPodPriority":[{"priority":0,"shutdownGracePeriodSeconds":9}]}`)},
			want{total: "absent", critical: "absent"},
		},
		"shutdown's gate off": {[]edit{arg("feature-gates", "GracefulNodeShutdown=false")}, want{total: "absent", critical: "absent"}},
		"vmodule needs text":  {[]edit{arg("vmodule", "kubelet=4")}, want{"logging.format": `"text"`}},
		"json's gate off":     {[]edit{config(`{"featureGates":{"LoggingBetaOptions":false}}`)}, want{"logging.format": `"text"`}},
		"the quota gate is added": {
			[]edit{quota, config(`{"featureGates":{"MemoryQoS":true}}`)},
			want{"featureGates": `{"LocalStorageCapacityIsolationFSQuotaMonitoring":true,"MemoryQoS":true}`},
		},
		"the user overrides the quota gate": {
			[]edit{quota, config(`{"featureGates":{"LocalStorageCapacityIsolationFSQuotaMonitoring":false}}`)},
			want{"featureGates.LocalStorageCapacityIsolationFSQuotaMonitoring": "false"},
		},
		"eviction defaults merged for an old kubelet": {
			[]edit{version("1.29.4"), config(`{"mergeDefaultEvictionSettings":true,"evictionHard":{"memory.available":"1Gi","nodefs.available":"0%"}}`)},
			want{
				"mergeDefaultEvictionSettings": "absent",
				"evictionHard":                 `{"imagefs.available":"15%","memory.available":"1Gi","nodefs.available":"0%","nodefs.inodesFree":"5%"}`,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := valid(t, tc.edits...)
			for key, value := range tc.want {
				assert.Equal(t, value, lookup(t, spec, key), key)
			}
		})
	}
}

func TestHostnameOverrideLeavesNoExpectedName(t *testing.T) {
	spec := valid(t, arg("hostname_override", "other"))
	assert.Equal(t, "other", lookup(t, spec, "--hostname-override"))
	assert.Empty(t, spec.ExpectedNodename)
}

func TestOverridesNodeIP(t *testing.T) {
	assert.True(t, kubelet.OverridesNodeIP(worker(arg("node-ip", "::")).Config))
	assert.True(t, kubelet.OverridesNodeIP(worker(arg("node_ip", "192.0.2.1")).Config))
	assert.False(t, kubelet.OverridesNodeIP(worker(arg("node-ip"), arg("v", "2")).Config))
}

func TestEssence(t *testing.T) {
	plain := kubelet.Essence(valid(t))
	taint := taints(k8s.Taint{Key: "a", Effect: "NoSchedule"})

	assert.Equal(t, plain, kubelet.Essence(valid(t, labels(map[string]string{"rack": "b"}), taint)))
	assert.Equal(t, plain, kubelet.Essence(valid(t, arg("register-with-taints", "b:NoExecute"), taint)))
	assert.NotEqual(t, plain, kubelet.Essence(valid(t, config(`{"maxPods":5}`))))
	assert.NotEqual(t, plain, kubelet.Essence(valid(t, arg("v", "2"))))

	spec := valid(t, labels(map[string]string{"rack": "b"}))
	kubelet.Essence(spec)
	assert.Equal(t, "rack=b", lookup(t, spec, "--node-labels"), "the argument is not modified")
}

func BenchmarkBuild(b *testing.B) {
	in := worker(everything, arg("v", "2"), config(`{"maxPods":50,"kubeReserved":{"cpu":"1"},"featureGates":{"MemoryQoS":true}}`))

	for b.Loop() {
		kubelet.Build(in)
	}
}
