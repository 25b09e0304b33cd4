package podimpact_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

func launchOf(t *testing.T, texts ...string) *launch.Launch {
	var layers []machineconfig.Layer
	for _, text := range texts {
		layers = append(layers, machineconfig.Layer{Data: []byte(text)})
	}

	c, problems := machineconfig.Load(layers[0], layers[1:]...)
	require.NoError(t, problems.Err())

	planned := plan.Make(c, plan.Facts{Hostname: host.HostnameSpec{Hostname: "a"}, Addresses: plan.PlaceholderAddresses(c)})
	require.NoError(t, planned.Problems.Err())

	l, err := launch.New(planned.Spec, plan.KubeletSecrets(c), plan.StaticPods(c))
	require.NoError(t, err)

	return l
}

func busyNode() podimpact.Node {
	has := map[string]string{"cpu": "4", "memory": "8Gi", "ephemeral-storage": "100Gi"}

	return podimpact.Node{
		CPUs: 4, Status: k8s.NodeStatusSpec{Capacity: has, Labels: map[string]string{"theirs": "x"}},
		Usage: map[string]launch.Usage{"memory.available": {Available: 2 << 30, Capacity: 8 << 30}, "nodefs.available": {Available: 1, Capacity: 100}},
		Pods: []podimpact.Pod{
			{Name: "n/big", PodStatusSpec: k8s.PodStatusSpec{Requests: map[string]string{"cpu": "2500m", "memory": "7Gi"}}},
			{Name: "n/picky", PodStatusSpec: k8s.PodStatusSpec{NodeSelectors: []string{"rack=a,theirs,!spot", "zone in (b)"}, Sysctls: []string{"net.core.somaxconn"}}},
			{Name: "n/static", PodStatusSpec: k8s.PodStatusSpec{Mirror: true}},
		},
	}
}

func TestFind(t *testing.T) {
	ca, other := testpki.NewCA("ca").PEM, testpki.NewCA("other").PEM
	base := fmt.Sprintf(`{cluster: {controlPlane: {endpoint: 'https://api'}, ca: {crt: %q}}, machine: {nodeLabels: {rack: a, unused: b},
  kubelet: {extraConfig: {allowedUnsafeSysctls: [net.core.*], evictionHard: {nodefs.available: 10%%}}}}}`, ca)
	under := func(settings string) string { return "machine: {kubelet: {" + settings + "}}" }

	const all = ": n/big, n/picky, n/static"

	idle := map[string]launch.Usage{"memory.available": {Available: 8 << 30, Capacity: 8 << 30}, "nodefs.available": {Available: 100, Capacity: 100}}

	for patch, want := range map[string]string{
		under("disableManifestsDirectory: true"):                                                                       "disableManifestsDirectory: the kubelet would no longer read /etc/kubernetes/manifests, and would stop these static pods: n/static;",
		under("extraConfig: {maxPods: 3}"):                                                                             "",
		under("extraConfig: {maxPods: 2}"):                                                                             "extraConfig.maxPods: this leaves room for 2 of 3 pods, so the kubelet would fail 1 of these: n/big, n/picky;",
		under("extraArgs: {max-pods: 1}"):                                                                              "extraArgs.max-pods: this leaves room for 1 of 3",
		under("extraConfig: {podsPerCore: 1}"):                                                                         "",
		under("extraConfig: {kubeReserved: {cpu: 1450m}}"):                                                             "",
		under("extraConfig: {kubeReserved: {cpu: 1451m}}"):                                                             "kubeReserved.cpu: this leaves 2499m of cpu for pods that request 2500m, so the kubelet would fail these pods: n/big;",
		under("extraConfig: {reservedSystemCPUs: '0,1'}"):                                                              "reservedSystemCPUs: this leaves 2000m",
		under("extraArgs: {system-reserved: memory=2Gi}"):                                                              "extraArgs.system-reserved: this leaves 6144Mi of memory",
		under("extraArgs: {eviction-hard: memory.available<20%}"):                                                      "eviction-hard: this leaves 6169Mi of memory",
		under("extraConfig: {evictionHard: {memory.available: 3Gi}}"):                                                  "memory.available is at 2048Mi, already below 3Gi, so the kubelet would evict pods from among n/big",
		under("extraConfig: {evictionSoft: {memory.available: 30%}, evictionSoftGracePeriod: {memory.available: 1m}}"): "evictionSoft.memory.available: memory.available is at",
		under("extraConfig: {evictionHard: {nodefs.available: 15%}}"):                                                  "",
		under("extraConfig: {cgroupDriver: systemd}"):                                                                  "changing the cgroup driver from cgroupfs to systemd restarts every pod" + all,
		under("extraConfig: {cgroupDriver: cgroupfs}"):                                                                 "",
		under("extraArgs: {root-dir: /data}"):                                                                          "extraArgs.root-dir: changing the root dir",
		under("extraArgs: {root-dir: /var/lib/kubelet/}"):                                                              "",
		under("extraArgs: {allowed-unsafe-sysctls: net.core.somaxconn}"):                                               "",
		under("extraArgs: {allowed-unsafe-sysctls: kernel.msg*}"):                                                      "a sysctl that it does not allow: n/picky;",
		under("skipNodeRegistration: true"):                                                                            "leaving the cluster kills its pods: n/big, n/picky;",
		under("extraArgs: {hostname-override: b}"):                                                                     `hostname-override: renaming the node from "a" to "b"`,
		"machine: {network: {hostname: b}}":                                                                            "kills every pod" + all,
		"machine: {network: {hostname: A.example}}":                                                                    "",
		"machine: {nodeLabels: {unused: {$patch: delete}}}":                                                            "",
		"machine: {nodeLabels: {rack: {$patch: delete}}}":                                                              "change to rack, the kubelet's next start would fail the pods whose node selectors no longer match: n/picky;",
		"machine: {nodeLabels: {spot: yes}}":                                                                           "n/picky;",
		"machine: {nodeLabels: {rack: b, zone: b}}":                                                                    "",
		fmt.Sprintf("cluster: {ca: {crt: %q}}", other):                                                                 "replacing all CAs",
		fmt.Sprintf("cluster: {ca: {crt: %q}, acceptedCAs: [{crt: %q}]}", other, ca):                                   "",
	} {
		from, to := launchOf(t, base), launchOf(t, base, patch)

		if err := podimpact.Find(from, to, busyNode()).Err(); want == "" {
			assert.NoError(t, err, patch)
		} else {
			assert.ErrorContains(t, err, want, patch)
		}

		assert.Empty(t, podimpact.Find(from, to, podimpact.Node{CPUs: 4, Usage: idle}), "an empty node: %s", patch)
	}
}

func TestAChangeIsRefusedIfItCannotBeCheckedWithoutPodSpecs(t *testing.T) {
	const base = "machine: {nodeLabels: {rack: a}, kubelet: {extraConfig: {allowedUnsafeSysctls: [net.*]}}}"

	for patch, refused := range map[string]bool{
		"machine: {kubelet: {extraConfig: {kubeReserved: {memory: 1Gi}}}}":       true,
		"machine: {kubelet: {extraArgs: {allowed-unsafe-sysctls: kernel.msg*}}}": true,
		"machine: {nodeLabels: {rack: b}}":                                       true,
		"machine: {nodeLabels: {zone: b}}":                                       false,
		"machine: {kubelet: {extraConfig: {maxPods: 1}}}":                        false,
	} {
		found := podimpact.Find(launchOf(t, base), launchOf(t, base, patch), podimpact.Node{Pods: []podimpact.Pod{{Name: "n/p", SpecUnknown: true}}})
		assert.Equal(t, refused, strings.Contains(fmt.Sprint(found), "the effect on these pods cannot be checked: n/p"), patch)
	}
}

func TestATerminatingPodCountsTowardsTheLimitButIsNotListed(t *testing.T) {
	from, to := launchOf(t, ""), launchOf(t, "machine: {kubelet: {extraConfig: {maxPods: 1}}}")
	leaving := podimpact.Pod{Name: "n/old", PodStatusSpec: k8s.PodStatusSpec{Terminating: true}}

	require.ErrorContains(t, podimpact.Find(from, to, podimpact.Node{Pods: []podimpact.Pod{leaving, {Name: "n/new"}}}).Err(), "fail 1 of these: n/new;")
	assert.Empty(t, podimpact.Find(from, to, podimpact.Node{Pods: []podimpact.Pod{leaving, leaving}}))
}

func TestOnlyAVersionChangeAcross131RestartsPods(t *testing.T) {
	for versions, restarts := range map[[2]string]bool{
		{"1.30.9", "1.31.0"}: true,
		{"1.34.3", "1.25.3"}: true,
		{"1.29.1", "1.30.9"}: false,
		{"1.31.0", "1.34.3"}: false,
		{"", "1.34.3"}:       false,
	} {
		from, to := launchOf(t, ""), launchOf(t, "")
		from.Spec.Version, to.Spec.Version = versions[0], versions[1]

		if err := podimpact.Find(from, to, busyNode()).Err(); restarts {
			assert.ErrorContains(t, err, "restarts every pod: n/big, n/picky;", versions)
		} else {
			assert.NoError(t, err, versions)
		}
	}
}

func TestTheChecksReplaceOnlyEstimatedCosts(t *testing.T) {
	from := launchOf(t, "machine: {nodeLabels: {rack: a}}")
	to := launchOf(t, "machine: {network: {hostname: b}, kubelet: {extraConfig: {maxPods: 1, evictionHard: {memory.available: 3Gi}}}}")

	_, costs := kubelet.Diff(from.Spec, to.Spec)

	replaced := map[string]bool{}
	for _, cost := range costs {
		replaced[cost.Code] = podimpact.ChecksCost(cost.Code)
	}

	assert.Equal(t, map[string]bool{"restart": false, "new-node": false, "less-room": true, "earlier-eviction": true, "label-removed": true}, replaced)
}

func TestVersionSkew(t *testing.T) {
	for versions, want := range map[[3]string]string{
		{"1.33.4", "1.34.9", "1.34.3"}: "",
		{"1.34.3", "1.31.0", "1.34.3"}: "",
		{"1.34.3", "1.35.0", "1.34.3"}: "newer than the API server",
		{"1.34.3", "1.30.0", "1.34.3"}: "use 1.31 or later",
		{"1.25.3", "1.25.3", "1.34.3"}: "",
		{"1.25.3", "1.29.0", "1.34.3"}: "",
		{"1.25.3", "1.35.0", "1.34.3"}: "newer than the API server",
		{"1.34.3", "1.40.0", ""}:       "",
	} {
		if err := podimpact.VersionSkew(versions[0], versions[1], versions[2]).Err(); want == "" {
			assert.NoError(t, err, versions)
		} else {
			assert.ErrorContains(t, err, want, versions)
		}
	}
}
