package harm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/apply/harm"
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

	l, err := launch.New(planned.Spec, plan.KubeletSecrets(c), nil)
	require.NoError(t, err)

	return l
}

func busyNode() harm.Node {
	has := map[string]string{"cpu": "4", "memory": "8Gi", "ephemeral-storage": "100Gi"}

	return harm.Node{
		CPUs: 4, Status: k8s.NodeStatusSpec{Capacity: has, Allocatable: has, Labels: map[string]string{"theirs": "x"}},
		Usage: map[string]launch.Usage{"memory.available": {Available: 2 << 30, Capacity: 8 << 30}, "nodefs.available": {Available: 1, Capacity: 100}},
		Pods: []harm.Pod{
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
	kubelet := func(settings string) string { return "machine: {kubelet: {" + settings + "}}" }

	const all = ": n/big, n/picky, n/static"

	for patch, want := range map[string]string{
		kubelet("extraConfig: {maxPods: 3}"):                                                                             "",
		kubelet("extraConfig: {maxPods: 2}"):                                                                             "extraConfig.maxPods: that leaves room for 2 of 3 pods, so the kubelet would fail 1 of these" + all,
		kubelet("extraArgs: {max-pods: 1}"):                                                                              "extraArgs.max-pods: that leaves room for 1 of 3",
		kubelet("extraConfig: {podsPerCore: 1}"):                                                                         "",
		kubelet("extraConfig: {kubeReserved: {cpu: 1500m}}"):                                                             "",
		kubelet("extraConfig: {kubeReserved: {cpu: 1501m}}"):                                                             "kubeReserved.cpu: that leaves 2499m of cpu for pods that request 2500m, so the kubelet would fail some of these: n/big (",
		kubelet("extraConfig: {reservedSystemCPUs: '0,1'}"):                                                              "reservedSystemCPUs: that leaves 2050m",
		kubelet("extraArgs: {system-reserved: memory=2Gi}"):                                                              "extraArgs.system-reserved: that leaves 6528Mi of memory",
		kubelet("extraArgs: {eviction-hard: memory.available<20%}"):                                                      "eviction-hard: that leaves 6553Mi of memory",
		kubelet("extraConfig: {evictionHard: {memory.available: 3Gi}}"):                                                  "memory.available is at 2048Mi, already below 3Gi, so the kubelet would evict pods from among n/big",
		kubelet("extraConfig: {evictionSoft: {memory.available: 30%}, evictionSoftGracePeriod: {memory.available: 1m}}"): "evictionSoft.memory.available: memory.available is at",
		kubelet("extraConfig: {evictionHard: {nodefs.available: 15%}}"):                                                  "",
		kubelet("extraConfig: {cgroupDriver: systemd}"):                                                                  "changing the cgroup driver from cgroupfs to systemd restarts every pod" + all,
		kubelet("extraConfig: {cgroupDriver: cgroupfs}"):                                                                 "",
		kubelet("extraArgs: {root-dir: /data}"):                                                                          "extraArgs.root-dir: changing the root dir",
		kubelet("extraArgs: {root-dir: /var/lib/kubelet/}"):                                                              "",
		kubelet("extraArgs: {allowed-unsafe-sysctls: net.core.somaxconn}"):                                               "",
		kubelet("extraArgs: {allowed-unsafe-sysctls: kernel.msg*}"):                                                      "forbids a sysctl that they set, so the kubelet would fail these pods: n/picky (",
		kubelet("skipNodeRegistration: true"):                                                                            "leaving the cluster kills its pods: n/big, n/picky (",
		kubelet("extraArgs: {hostname-override: b}"):                                                                     `hostname-override: renaming the node from "a" to "b"`,
		"machine: {network: {hostname: b}}":                                                                              "kills every pod" + all,
		"machine: {network: {hostname: A.example}}":                                                                      "",
		"machine: {nodeLabels: {unused: {$patch: delete}}}":                                                              "",
		"machine: {nodeLabels: {rack: {$patch: delete}}}":                                                                "with this change to rack the node no longer matches their selectors, so the kubelet's next start would fail these pods: n/picky (",
		"machine: {nodeLabels: {spot: yes}}":                                                                             "n/picky (",
		"machine: {nodeLabels: {rack: b, zone: b}}":                                                                      "",
		fmt.Sprintf("cluster: {ca: {crt: %q}}", other):                                                                   "with none of its CAs left",
		fmt.Sprintf("cluster: {ca: {crt: %q}, acceptedCAs: [{crt: %q}]}", other, ca):                                     "",
	} {
		from, to := launchOf(t, base), launchOf(t, base, patch)

		if err := harm.Find(from, to, busyNode()).Err(); want == "" {
			assert.NoError(t, err, patch)
		} else {
			assert.ErrorContains(t, err, want, patch)
		}

		assert.Empty(t, harm.Find(from, to, harm.Node{CPUs: 4}), "an empty node: %s", patch)
	}
}

func TestPodsThatCannotBeReadAreNotGambledWith(t *testing.T) {
	const base = "machine: {nodeLabels: {rack: a}, kubelet: {extraConfig: {allowedUnsafeSysctls: [net.*]}}}"

	for patch, doubted := range map[string]bool{
		"machine: {kubelet: {extraConfig: {kubeReserved: {memory: 1Gi}}}}":       true,
		"machine: {kubelet: {extraArgs: {allowed-unsafe-sysctls: kernel.msg*}}}": true,
		"machine: {nodeLabels: {rack: b}}":                                       true,
		"machine: {nodeLabels: {zone: b}}":                                       false,
		"machine: {kubelet: {extraConfig: {maxPods: 1}}}":                        false,
	} {
		found := harm.Find(launchOf(t, base), launchOf(t, base, patch), harm.Node{Pods: []harm.Pod{{Name: "n/p", Unread: true}}})
		assert.Equal(t, doubted, strings.Contains(fmt.Sprint(found), "cannot be told whether that fails these pods: n/p"), patch)
	}
}

func TestAPodOnItsWayOutTakesRoomButIsNoVictim(t *testing.T) {
	from, to := launchOf(t, ""), launchOf(t, "machine: {kubelet: {extraConfig: {maxPods: 1}}}")
	leaving := harm.Pod{Name: "n/old", PodStatusSpec: k8s.PodStatusSpec{Terminating: true}}

	require.ErrorContains(t, harm.Find(from, to, harm.Node{Pods: []harm.Pod{leaving, {Name: "n/new"}}}).Err(), "fail 1 of these: n/new (")
	assert.Empty(t, harm.Find(from, to, harm.Node{Pods: []harm.Pod{leaving, leaving}}))
}

func TestSkew(t *testing.T) {
	for versions, want := range map[[3]string]string{
		{"1.33.4", "1.34.9", "1.34.3"}: "",
		{"1.34.3", "1.31.0", "1.34.3"}: "",
		{"1.34.3", "1.35.0", "1.34.3"}: "newer than the API server",
		{"1.34.3", "1.30.0", "1.34.3"}: "take 1.31 or later",
		{"1.25.3", "1.25.3", "1.34.3"}: "",
		{"1.25.3", "1.29.0", "1.34.3"}: "",
		{"1.25.3", "1.35.0", "1.34.3"}: "newer than the API server",
		{"1.34.3", "1.40.0", ""}:       "",
	} {
		if err := harm.Skew(versions[0], versions[1], versions[2]).Err(); want == "" {
			assert.NoError(t, err, versions)
		} else {
			assert.ErrorContains(t, err, want, versions)
		}
	}
}
