//go:build linux && e2e

package e2e_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

func TestAChangeIsRetriedAfterADiskFault(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "disk"})
	n.sh("mkdir -p /var/lib/keelson /etc/kubernetes; mount -t tmpfs -o size=200m state /var/lib/keelson; mount -t tmpfs -o size=1m etc /etc/kubernetes")

	pid := n.join()

	for i, fault := range []struct{ cause, fix, says string }{
		{"cat /dev/zero > /var/lib/keelson/filler || true", "rm /var/lib/keelson/filler", "the disk of /var/lib/keelson is full"},
		{"cat /dev/zero > /etc/kubernetes/filler || true", "rm /etc/kubernetes/filler", "/etc/kubernetes cannot be written: no space left"},
		{"mount -o remount,bind,ro /etc/kubernetes", "mount -o remount,bind,rw /etc/kubernetes", "/etc/kubernetes cannot be written: read-only file system"},
	} {
		before := n.sh("cat /etc/kubernetes/kubelet.yaml")
		n.sh("%s", fault.cause)
		assert.Contains(t, n.fails(patching("other", "extraConfig: {podsPerCore: 9}")), "Refused")
		n.patch("pods", "extraConfig: {maxPods: "+strconv.Itoa(40+i)+"}")
		n.hangup()
		n.prints("keelson status -o json", `"ChangeFailed"`)
		n.firstLine(fault.says)
		assert.Equal(t, []string{strconv.Itoa(pid)}, n.kubelets())
		assert.Equal(t, before, n.sh("cat /etc/kubernetes/kubelet.yaml"))

		n.sh("%s", fault.fix)
		pid = n.replaced(pid)
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return int(c.MaxPods) == 40+i })
	}
}

// This test stops the shared registry, so it runs before the parallel tests.
func TestAChangeIsRetriedAfterARegistryFault(t *testing.T) {
	n := nodeWithKubelets(t, sandbox.HostOptions{Name: "image"})
	first := pushImage(n, "faults", previousVersion())

	n.must(n.rig.Registry().Stop())
	n.patch("image", "image: "+first)
	n.start()
	n.firstLine("connection refused")
	assert.Contains(t, n.sh("keelson get revisions"), "preparing")
	n.must(n.rig.Registry().Start(n.ctx()))

	pid := n.healthy()

	t.Log("The old kubelet runs until the new image exists")
	n.patch("image", "image: "+strings.Replace(first, previousVersion(), currentVersion(), 1))
	assert.Contains(t, n.fails("keelson apply"), "Refused")
	n.hangup()
	n.prints("keelson get revisions", "preparing")
	n.firstLine("faults:v" + currentVersion())
	assert.Equal(t, []string{strconv.Itoa(pid)}, n.kubelets())

	pushImage(n, "faults", currentVersion())
	n.replaced(pid)
	assert.Contains(t, n.sh("keelson status"), currentVersion()+" from")

	t.Log("An image that has been pulled needs no registry")
	n.must(n.rig.Registry().Stop())
	n.patch("image", "image: "+first)
	n.apply()
	n.must(n.rig.Registry().Start(n.ctx()))

	t.Log("An image is removed with the last revision that used it")
	n.sh("for i in {1..20}; do echo \"# $i\" > /etc/keelson/patches/note.yaml; keelson apply; done")
	assert.NotContains(t, n.sh("ctr -n keelson images ls -q"), "v"+currentVersion())
	assert.Equal(t, "1", n.sh("ctr -n keelson images ls | awk 'NR > 1 {print $3}' | sort -u | wc -l"))
}

func TestAKubeletNewerThanTheRulesValidatesTheConfig(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "vet"})
	pid := n.join()

	// The real kubelet, claiming a release whose feature gates Keelson cannot know.
	n.must(n.WriteFile("/usr/local/bin/future", []byte("#!/bin/sh\n[ \"$1\" = --version ] && echo Kubernetes v1.40.0 || exec /usr/local/bin/kubelet \"$@\"\n"), 0o755))
	n.hostConfig("kubeletBinary: /usr/local/bin/future")
	n.patch("gate", "extraConfig: {failCgroupV1: false, featureGates: {NoSuchGate: true}}")

	const verdict = `/etc/keelson/patches/gate.yaml:1:\d+: .*featureGates.NoSuchGate: the kubelet refuses this: .*unrecognized feature gate`

	n.sh("keelson validate -f /etc/keelson --kubelet-version 1.40")
	assert.Regexp(t, verdict, n.fails("keelson validate -f /etc/keelson --kubelet /usr/local/bin/future"))
	assert.Regexp(t, verdict, n.fails("keelson apply"))
	assert.Equal(t, []string{strconv.Itoa(pid)}, n.kubelets())
}

func TestOtherKubeletsAreReportedAndLeftAlone(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "stranger"})
	n.sh("systemd-run --unit=theirs --property=DefaultDependencies=no kubelet --container-runtime-endpoint=unix:///run/containerd/containerd.sock --fail-swap-on=false --root-dir=/var/lib/theirs --cert-dir=/tmp/theirs")
	n.prints("cat /proc/net/tcp*", ":280A ") // 10250

	theirs := n.kubelets()
	n.start()
	n.firstLine("waiting for port 10250 to be free")
	assert.Equal(t, theirs, n.kubelets())
	assert.Empty(t, n.sh("find /etc -path '/etc/kubernetes/*'"))

	n.sh("systemctl stop theirs")

	pid := n.healthy()

	t.Log("The agent does not reattach to a process that only looks like its kubelet")
	n.killAgent()
	n.sh(`tr '\0' '\n' < /proc/%d/environ | grep ^KEELSON_ > /tmp/marks; kill -9 %[1]d`, pid)
	n.sh("systemd-run --unit=mimic --property=DefaultDependencies=no --property=EnvironmentFile=/tmp/marks --uid=65534 bash -c 'sleep 999; true' --config=/etc/kubernetes/kubelet.yaml")
	n.start()
	assert.Equal(t, []string{strconv.Itoa(n.replaced(pid))}, n.kubelets())
	assert.Equal(t, "active", n.sh("systemctl is-active mimic"))
}

func TestACrashLoopShowsTheKubeletsOwnError(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "crash"})
	n.join()

	t.Log("A reservation that exceeds the host's capacity is refused before the kubelet is stopped")
	n.patch("greedy", "extraConfig: {kubeReserved: {memory: 900Ti}}")
	assert.Contains(t, n.fails("keelson apply"), "greedy.yaml:1:")
	n.sh("rm /etc/keelson/patches/greedy.yaml; keelson apply")
	assert.Equal(t, "0", n.sh("keelson get service -o jsonpath={.spec.restarts}"))

	t.Log("A corrupt checkpoint that only the kubelet can detect causes one failed start")
	n.prints("cat /var/lib/kubelet/cpu_manager_state", "checksum")
	n.sh(`keelson service stop; sed -i 's/"checksum":[0-9]*/"checksum":1/' /var/lib/kubelet/cpu_manager_state; keelson service start || true`)
	n.prints("ls /var/lib/kubelet", "cpu_manager_state.aside")
	n.healthy()

	t.Log("The status shows a fault that the agent cannot fix, until it is fixed")
	n.sh("keelson service stop; mv /var/lib/kubelet/pods /tmp; touch /var/lib/kubelet/pods; keelson service start || true")
	n.firstLine("times in a row: exit code 1: ")
	n.firstLine("/var/lib/kubelet/pods")
	n.sh("rm /var/lib/kubelet/pods")
	n.healthy()
}

func TestACredentialProviderGetsItsFile(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "provider"})
	n.must(n.WriteFile("/usr/local/lib/kubelet/credentialproviders/mine", []byte("#!/bin/sh\necho \"$1 $TOKEN\" > /tmp/asked\nexit 1\n"), 0o755))
	n.patch("provider", `credentialProviderConfig: {providers: [{name: mine, apiVersion: credentialprovider.kubelet.k8s.io/v1,
  matchImages: [localhost], defaultCacheDuration: 1m, args: [hunter1], env: [{name: TOKEN, value: hunter2}]}]}`)
	n.write("patches/pod.yaml", "machine: {pods: [{metadata: {name: pulls}, spec: {containers: [{name: main, image: 'localhost/absent:1'}]}}]}")
	n.join()

	n.prints("cat /tmp/asked", "hunter1 hunter2")
	assert.NotContains(t, n.sh("for type in kubeletconfig kubeletspec machineconfig; do keelson get $type -o json; done")+n.AgentLog(n.ctx()), "hunter")
}
