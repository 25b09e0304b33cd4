//go:build linux && e2e

package doctor

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// preflightArgument makes the test binary print the preflight findings for a config, inside a test host.
const preflightArgument = "preflight"

type preflightResult struct {
	Spec     k8s.KubeletSpecSpec
	Findings kubelet.Findings
}

func printPreflight(patch, driver string) error {
	standalone := machineconfig.Layer{Data: []byte("machine: {kubelet: {skipNodeRegistration: true}}")}

	target, err := doctor.Plan(context.Background(), plan.EmptyConfig(), standalone, machineconfig.Layer{Data: []byte(patch)})
	if err != nil {
		return err
	}

	return json.NewEncoder(os.Stdout).Encode(preflightResult{target.Spec, doctor.HostChecker{}.Preflight(target.Spec, driver)})
}

// startCase is a patch, the end of the key that preflight must report (if any), and what the kubelet must log.
type startCase struct {
	patch, key, logs string
	exits            bool
}

// up is logged after all checks of cgroups and capacity.
const up = "Starting Kubelet Plugin Manager"

const staticPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"spec":{"hostNetwork":true,"containers":[{"name":"c","image":"` + sandbox.Image + `"}]}}`

func field(text string) string { return "machine: {kubelet: {extraConfig: {" + text + "}}}" }

func hostField(text string) string {
	return "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, " + text + "}"
}

func startCases(systemd, v1 bool) []startCase {
	enforced := func(name string) string {
		return field("enforceNodeAllocatable: [pods, kube-reserved], kubeReserved: {cpu: 10m}, kubeReservedCgroup: " + name)
	}

	// Of these cgroups, the host has only /plain and /made.slice.
	if systemd {
		return []startCase{
			{hostField("cgroupRoot: /plain"), "cgroupRoot", "cgroup.*plain", true},
			{hostField("cgroupRoot: /made.slice"), "cgroupRoot", "cgroup.*made.slice", true},
			{enforced("/plain"), "kubeReservedCgroup", "Kube Reserved Cgroup", true},
			{field("cgroupDriver: cgroupfs"), "cgroupDriver", "CreatePodSandbox.*expected cgroupsPath", false},
			{hostField("resolvConf: /absent"), "resolvConf", "CreatePodSandboxError.*open /absent", false},
			{"machine: {kubelet: {extraArgs: {node-ip: 198.51.100.250}}}", "node-ip", "not found in the host's network interfaces", false},
			{enforced("/made.slice"), "", up, false},
			{hostField("cgroupRoot: /made"), "", up, false},
		}
	}

	all := []startCase{
		{field("failSwapOn: true"), "failSwapOn", "swap on is not supported", true},
		{field("kubeReserved: {memory: 1Pi}"), "kubeReserved.memory", "invalid Node Allocatable", true},
		{field("kubeReserved: {cpu: '9999'}"), "kubeReserved.cpu", "invalid Node Allocatable", true},
		{field("systemReserved: {ephemeral-storage: 1Ei}"), "systemReserved.ephemeral-storage", "invalid Node Allocatable", true},
		{field("evictionHard: {memory.available: 99.99%}"), "evictionHard.memory.available", "invalid Node Allocatable", true},
		{"machine: {kubelet: {extraArgs: {reserved-cpus: '0,9999'}}}", "extraArgs.reserved-cpus", "not a subset of online", true},
		{field("tlsCertFile: /etc/hostname, tlsPrivateKeyFile: absent.key"), "tlsPrivateKeyFile", "/etc/kubernetes/absent.key", true},
		{
			"machine: {kubelet: {credentialProviderConfig: {providers: [{name: p, matchImages: [a.test], defaultCacheDuration: 1m, apiVersion: credentialprovider.kubelet.k8s.io/v1}]}}}",
			"providers.0.name", "plugin binary", true,
		},
		{hostField("cgroupRoot: /made"), "cgroupRoot", "cgroup.*made", true},
		{enforced("/made"), "kubeReservedCgroup", "Kube Reserved Cgroup", true},
		{enforced("/plain"), "", up, false},
		{field("kubeReservedCgroup: /made, kubeReserved: {pid: '999999999'}, evictionHard: {memory.available: 100%}"), "", up, false},
	}
	if v1 {
		all = append(all, startCase{field("failCgroupV1: true"), "failCgroupV1", "cgroup v1", true},
			startCase{field("memorySwap: {swapBehavior: LimitedSwap}"), "swapBehavior", "only supported with cgroupv2", true})
	}

	return all
}

// preflightAgrees compares the preflight findings with what a real kubelet does, under one cgroup driver.
func preflightAgrees(systemd bool) func(*testing.T, *rig.Rig) {
	return func(t *testing.T, r *rig.Rig) {
		self, err := os.Executable()
		require.NoError(t, err)

		driver := map[bool]string{false: "cgroupfs", true: "systemd"}[systemd]
		n := newNode(t, r, sandbox.HostOptions{Name: driver, SystemdCgroups: systemd, Programs: []string{self}})
		v1 := n.sh("ls /sys/fs/cgroup | grep -x cgroup.controllers || true") == ""

		require.NoError(t, n.WriteFile(kubelet.ManifestsDir+"/p.json", []byte(staticPod), 0o600))
		n.sh(fakeSwap + "; " + map[bool]string{
			true:  "for f in /sys/fs/cgroup/*/tasks; do mkdir -p ${f%tasks}plain ${f%tasks}made.slice; done",
			false: "cd /sys/fs/cgroup; for c in $(cat cgroup.controllers); do echo +$c > cgroup.subtree_control; done; mkdir plain made.slice",
		}[v1])

		for _, c := range startCases(systemd, v1) {
			var ours preflightResult

			out, err := n.Run(t.Context(), filepath.Base(self), preflightArgument, c.patch, driver)
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal([]byte(out), &ours))

			n.tryKubelet(ours.Spec, c)

			if c.key == "" {
				assert.Empty(t, ours.Findings, c.patch)
			} else if assert.Len(t, ours.Findings, 1, c.patch) {
				assert.Contains(t, ours.Findings.Err().Error(), c.key+": ")
			}
		}
	}
}

// tryKubelet waits for a kubelet that is expected to exit. It stops any other once the expected line is logged.
func (n node) tryKubelet(spec k8s.KubeletSpecSpec, c startCase) {
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()

	require.NoError(n.t, n.WriteFile(kubelet.ConfigPath, []byte(spec.Config), 0o600))
	require.NoError(n.t, n.WriteFile(kubelet.CredentialProviderConfigPath, []byte(spec.CredentialProviderConfig), 0o600))

	cmd := n.Command(ctx, "sh", append([]string{"-c", `exec kubelet "$@" 2>&1`, "sh"}, spec.Args...)...)
	log, err := cmd.StdoutPipe()
	require.NoError(n.t, err)
	require.NoError(n.t, cmd.Start())

	var (
		lines  []string
		logged bool
	)

	for scanner, pattern := bufio.NewScanner(log), regexp.MustCompile(c.logs); scanner.Scan(); {
		lines = append(lines, scanner.Text())

		if logged = logged || pattern.Match(scanner.Bytes()); logged && !c.exits {
			cancel()
		}
	}

	_ = cmd.Wait()
	end := strings.Join(lines[max(0, len(lines)-5):], "\n")

	assert.True(n.t, logged, "%s did not lead to %q:\n%s", c.patch, c.logs, end)
	assert.Equal(n.t, c.exits, ctx.Err() == nil, "whether %s stopped the kubelet:\n%s", c.patch, end)
}
