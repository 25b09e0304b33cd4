//go:build linux

package doctor

import (
	"maps"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

func plainHost(more ...files) files {
	all := files{
		"/sys/devices/system/cpu/online": "0-3\n", "/proc/meminfo": "MemTotal:        4194304 kB\nMemFree: 1 kB\n",
		"/proc/swaps": "Filename Type Size Used Priority\n", "/etc/resolv.conf": "nameserver 192.0.2.53\n",
	}
	for _, m := range more {
		maps.Copy(all, m)
	}

	return all
}

func TestPreflight(t *testing.T) {
	const config, args = "machine.kubelet.extraConfig.", "machine.kubelet.extraArgs."

	v2 := files{"/sys/fs/cgroup/cgroup.controllers": "cpuset cpu memory pids"}
	v1 := files{"/sys/fs/cgroup/cpu/tasks": "", "/sys/fs/cgroup/memory/tasks": "", "/sys/fs/cgroup/cpu/half/tasks": ""}
	swap := files{"/proc/swaps": "Filename Type\n/dev/sda2 partition 1024 0 -2\n/swap.img file 1024 0 -3\n"}

	with := func(spec k8s.KubeletSpecSpec, change func(*k8s.KubeletSpecSpec)) k8s.KubeletSpecSpec {
		change(&spec)

		return spec
	}
	at := func(version, fields string) k8s.KubeletSpecSpec {
		return with(specOf(fields), func(s *k8s.KubeletSpecSpec) { s.Version = version })
	}
	provider := with(specOf("", "--image-credential-provider-bin-dir=/providers"), func(s *k8s.KubeletSpecSpec) {
		s.CredentialProviderConfig = `{"providers":[{"name":"ecr"}]}`
	})
	providerKey := "machine.kubelet.credentialProviderConfig.providers.0.name: /providers/ecr "
	mounted := with(specOf(`"resolvConf":"/dns/resolv.conf"`), func(s *k8s.KubeletSpecSpec) {
		s.ExtraMounts = []k8s.Mount{{Source: "/srv/dns", Destination: "/dns/"}, {Source: "/other", Destination: "/dn"}}
	})

	for name, c := range map[string]struct {
		spec         k8s.KubeletSpecSpec
		host         files
		driver, want string
	}{
		"nothing":                  {specOf(""), v2, "systemd", ""},
		"swap":                     {specOf(`"failSwapOn":true`), swap, "", config + `failSwapOn: swap is on at /dev/sda2 /swap.img,`},
		"swap by flag":             {specOf(`"failSwapOn":false`, "--fail-swap-on=true"), swap, "", args + "fail-swap-on: "},
		"swap allowed":             {specOf(`"failSwapOn":false`), swap, "", ""},
		"v1 with 1.35":             {at("1.35.0", ""), v1, "", config + "failCgroupV1: .*kubelet 1.35 .*switch to cgroup v2, or set failCgroupV1 to false"},
		"v1 with an image":         {with(at("", ""), func(s *k8s.KubeletSpecSpec) { s.Image = "kubelet:v1.36.1" }), v1, "", config + "failCgroupV1"},
		"v1 allowed":               {at("1.35.0", `"failCgroupV1":false`), v1, "", ""},
		"v1 with no kubelet yet":   {at("", ""), v1, "", ""},
		"v1 refused":               {specOf(`"failCgroupV1":true`), v1, "", config + "failCgroupV1"},
		"v1 and a field too new":   {at("1.30.0", `"failCgroupV1":true`), v1, "", ""},
		"v2 with 1.35":             {at("1.35.0", `"memorySwap":{"swapBehavior":"LimitedSwap"}`), v2, "", ""},
		"LimitedSwap":              {specOf(`"memorySwap":{"swapBehavior":"LimitedSwap"}`), v1, "", config + "memorySwap.swapBehavior"},
		"LimitedSwap in 1.29":      {at("1.29.4", `"memorySwap":{"swapBehavior":"LimitedSwap"}`), v1, "", ""},
		"LimitedSwap with no gate": {at("1.32.0", `"memorySwap":{"swapBehavior":"LimitedSwap"},"featureGates":{"NodeSwap":false}`), v1, "", ""},
		"all CPUs":                 {specOf(`"kubeReserved":{"cpu":"3950m"},"systemReserved":{"cpu":"50m"}`), v2, "", ""},
		"too many CPUs":            {specOf(`"kubeReserved":{"cpu":"3951m"},"systemReserved":{"cpu":"50m"}`), v2, "", config + "kubeReserved.cpu: .*host's 4;"},
		"a list replaces amounts":  {specOf(`"kubeReserved":{"cpu":"9"},"reservedSystemCPUs":"0"`), v2, "", ""},
		"offline CPUs":             {specOf("", "--reserved-cpus=3-5"), v2, "", args + "reserved-cpus: .*4-5; choose from 0-3"},
		"all memory":               {specOf(`"systemReserved":{"memory":"3996Mi"}`), v2, "", ""},
		"too much memory":          {specOf(`"systemReserved":{"memory":"3997Mi"}`), v2, "", config + "systemReserved.memory: .*100Mi in evictionHard.*4096Mi"},
		"a percentage":             {specOf(`"kubeReserved":{"memory":"1Gi"},"evictionHard":{"memory.available":"80%"}`), v2, "", config + "evictionHard.memory.available"},
		"100% is off":              {specOf(`"kubeReserved":{"memory":"1Gi"},"evictionHard":{"memory.available":"100%"}`), v2, "", ""},
		"defaults replaced":        {specOf(`"kubeReserved":{"memory":"4Gi"},"evictionHard":{"pid.available":"1"}`), v2, "", ""},
		"defaults merged":          {specOf(`"kubeReserved":{"memory":"4Gi"},"evictionHard":{"pid.available":"1"},"mergeDefaultEvictionSettings":true`), v2, "", config + "kubeReserved.memory"},
		"too much disk":            {specOf("", "--kube-reserved=ephemeral-storage=1Ei"), v2, "", args + "kube-reserved: more ephemeral-storage"},
		"disk not counted":         {specOf(`"localStorageCapacityIsolation":false`, "--kube-reserved=ephemeral-storage=1Ei"), v2, "", ""},
		"no provider":              {provider, v2, "", providerKey + "does not exist"},
		"provider not executable":  {provider, files{"/providers/ecr": ""}, "", providerKey + "is not an executable"},
		"provider":                 {provider, files{"/providers/ecr": "#!"}, "", ""},
		"provider in the image":    {with(provider, func(s *k8s.KubeletSpecSpec) { s.Image = "kubelet" }), v2, "", ""},
		"no resolver":              {specOf(`"resolvConf":"/absent"`), v2, "", "HostConfig.resolvConf: /absent "},
		"no resolver wanted":       {specOf(`"resolvConf":""`), v2, "", ""},
		"mounted resolver":         {mounted, files{"/srv/dns/resolv.conf": ""}, "", ""},
		"hidden resolver":          {mounted, files{"/dns/resolv.conf": ""}, "", "HostConfig.resolvConf: /srv/dns/resolv.conf "},
		"no key":                   {specOf(`"tlsCertFile":"a.crt","tlsPrivateKeyFile":"a.key"`), files{"/etc/kubernetes/a.crt": ""}, "", config + "tlsPrivateKeyFile: /etc/kubernetes/a.key "},
		"no key and no server":     {specOf(`"tlsCertFile":"a.crt","tlsPrivateKeyFile":"a.key","enableServer":false`), v2, "", ""},
		"other driver":             {specOf(`"cgroupDriver":"cgroupfs"`), v2, "systemd", config + "cgroupDriver: "},
		"unknown driver":           {specOf(`"cgroupDriver":"cgroupfs"`), v2, "", ""},
		"foreign address":          {specOf("", "--node-ip=127.0.0.1,2001:db8::77"), v2, "", args + "node-ip: 2001:db8::77 "},
		"any address":              {specOf("", "--node-ip=::"), v2, "", ""},
		"no address yet":           {specOf("", "--node-ip=192.0.2.10"), v2, "", ""},
		"no root":                  {specOf(`"cgroupRoot":"/pods"`), v2, "", "HostConfig.cgroupRoot: .*create /sys/fs/cgroup/pods "},
		"root in one hierarchy":    {specOf(`"cgroupRoot":"/half"`), v1, "", "HostConfig.cgroupRoot: .*create /sys/fs/cgroup/memory/half at"},
		"root as a slice":          {specOf(`"cgroupRoot":"/a-b/c","cgroupDriver":"systemd"`), v2, "", "HostConfig.cgroupRoot: the cgroup /a_b.slice/a_b-c.slice "},
		"root unused":              {specOf(`"cgroupRoot":"/pods","cgroupsPerQOS":false`), v2, "", ""},
		"not enforced":             {specOf(`"kubeReservedCgroup":"/kube"`), v2, "", ""},
		"enforced":                 {specOf(`"kubeReservedCgroup":"/kube","enforceNodeAllocatable":["kube-reserved-compressible"]`), v2, "", config + "kubeReservedCgroup"},
		"enforced slice": {
			specOf(`"systemReservedCgroup":"/a.slice/a-b.slice","enforceNodeAllocatable":["system-reserved"],"cgroupDriver":"systemd"`),
			v2, "", config + "systemReservedCgroup: the cgroup /a.slice/a-b.slice ",
		},
	} {
		findings := HostChecker{hostOf(t, plainHost(c.host))}.Preflight(c.spec, c.driver)

		if c.want == "" {
			assert.Empty(t, findings, name)
		} else if assert.Len(t, findings, 1, name) {
			assert.Regexp(t, "^"+c.want, findings.Err().Error(), name)
			assert.True(t, strings.HasPrefix(findings[0].Code, "host-"), name)
			assert.NotEmpty(t, findings[0].Hint, name)
		}
	}
}

func TestPreflightRefusesWhatItCannotRead(t *testing.T) {
	spec := specOf(`"failSwapOn":true,"cgroupRoot":"/pods"`)
	codes := func(spec k8s.KubeletSpecSpec, h hostFS) []string {
		return xslices.Map(HostChecker{h}.Preflight(spec, ""), func(f kubelet.Finding) string { return f.Code })
	}
	without := func(name string) hostFS {
		h := hostOf(t, plainHost(files{cgroupMount + "/cgroup.controllers": "cpuset cpu memory", cgroupMount + "/pods/cgroup.procs": ""}))
		require.NoError(t, os.RemoveAll(h.root+name))

		return h
	}

	for name, want := range map[string]string{
		cgroupMount + "/cgroup.controllers": "host-cgroups",
		cgroupMount + "/pods":               "host-cgroups",
		"/proc/swaps":                       "host-swap",
		"/proc/meminfo":                     "host-reservations",
		"/sys/devices/system/cpu/online":    "host-reservations",
		"/etc/passwd":                       "host-subordinate-ids",
	} {
		// A symlink to itself exists, but cannot be read even by root.
		h := without(name)
		require.NoError(t, os.Symlink(path.Base(name), h.root+name))
		assert.Equal(t, []string{want}, codes(spec, h), name)
	}

	assert.Equal(t, []string{"host-swap", "host-reservations"}, codes(spec, without("/proc")))
	assert.Empty(t, codes(spec, without("/proc/swaps")), "a kernel without swap")
	assert.Empty(t, codes(specOf(`"failSwapOn":false`), hostOf(t, plainHost(files{"/proc/swaps": "-> swaps"}))), "swap is allowed")
}

func BenchmarkPreflight(b *testing.B) {
	spec := specOf(`"cgroupDriver":"cgroupfs","systemReserved":{"cpu":"50m","memory":"384Mi"}`, "--node-ip=127.0.0.1")

	for b.Loop() {
		HostChecker{}.Preflight(spec, "cgroupfs")
	}
}
