//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// installer gives a node a kubelet of some version, as a binary or as an image.
type installer func(n *node, version string)

// useBinary does what a package manager would.
func useBinary(n *node, version string) {
	n.sh("rm -f /etc/keelson/patches/image.yaml; cp %s /usr/local/bin/new; mv /usr/local/bin/{new,kubelet}", kubeletBinary(n.t, version))
}

func useImage(n *node, version string) { n.patch("image", "image: "+pushImage(n, "kubelet", version)) }

func pushImage(n *node, repository, version string) string {
	image, err := sandbox.KubeletImage(n.ctx(), kubeletBinary(n.t, version))
	n.must(err)

	ref, err := n.rig.Registry().Push(n.ctx(), repository+":v"+version, image)
	n.must(err)

	return ref
}

func nodeWithKubelets(t testing.TB, options sandbox.HostOptions) *node {
	options.NoKubelet, options.Dirs = true, []string{filepath.Dir(kubeletBinary(t, previousVersion())), filepath.Dir(kubeletBinary(t, currentVersion()))}

	return newNode(t, options)
}

func underEachRunner(t *testing.T, options sandbox.HostOptions, test func(*testing.T, *node, installer)) {
	t.Parallel()

	for name, use := range map[string]installer{"process": useBinary, "container": useImage} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			named := options
			named.Name += "-" + name
			test(t, nodeWithKubelets(t, named), use)
		})
	}
}

func TestTheKubeletStaysUp(t *testing.T) {
	underEachRunner(t, sandbox.HostOptions{Name: "up"}, func(t *testing.T, n *node, use installer) {
		use(n, currentVersion())

		pid := n.join()
		n.runPod()
		containers := n.containers(n.Name)

		n.prints("journalctl -u kubelet", "Started kubelet")

		t.Log("The kubelet keeps running without the agent and containerd, and its log is rotated")
		n.killAgent()
		n.must(n.StopContainerd(n.ctx()))
		n.rotates(kubeletLog)
		n.start()
		n.firstLine("waiting for containerd")
		n.must(n.StartContainerd(n.ctx()))
		assert.Equal(t, pid, n.healthy())
		assert.Equal(t, []string{strconv.Itoa(pid)}, n.kubelets())

		t.Log("A killed kubelet is restarted: first a reattached one, then the agent's own child")

		for range 2 {
			n.sh("kill -9 %d", pid)
			pid = n.replaced(pid)
		}

		assert.Regexp(t, `Last exit .*(signal 9|exit code 137)`, n.sh("keelson status"))

		t.Log("A frozen kubelet is replaced")
		n.sh("kill -STOP %d", pid)
		n.firstLine("the kubelet is unhealthy")
		pid = n.replaced(pid)
		assert.Contains(t, n.sh("keelson status"), "it was unhealthy for 20s")

		assert.Equal(t, []string{strconv.Itoa(pid)}, n.kubelets())
		assert.Equal(t, containers, n.containers(n.Name))

		t.Log("After a power cut the node comes back")
		n.must(n.Reboot(n.ctx()))
		n.start()
		n.healthy()
		n.runs(n.Name, 2)
	})
}

func TestChangesKeepThePods(t *testing.T) {
	underEachRunner(t, sandbox.HostOptions{Name: "change", SystemdCgroups: true}, func(t *testing.T, n *node, use installer) {
		use(n, previousVersion())
		n.write("patches/pod.yaml", "machine: {pods: ["+staticPod("static")+"]}")
		n.join()

		t.Log("The runtime's cgroup driver is detected without a setting")
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.CgroupDriver == "systemd" })

		t.Log("A pod reads a projected volume")

		pod := rig.NewPod(n.Name, n.Name)
		pod.Spec.Containers[0].Command = []string{"sh", "-c", "cat /var/run/secrets/kubernetes.io/serviceaccount/namespace; echo ' was read'; exec sleep 9999"}
		_, err := n.rig.RunPod(n.ctx(), pod)
		require.NoError(t, err)
		n.until(func() error {
			log, err := n.rig.Cluster.Core().Pods("default").GetLogs(n.Name, &corev1.PodLogOptions{}).DoRaw(n.ctx())
			if err == nil && string(log) != "default was read\n" {
				err = fmt.Errorf("the pod printed %q", log)
			}

			return err
		})

		containers, mounts := n.containers(n.Name), func() string { return n.sh("grep -c /var/lib/kubelet /proc/1/mountinfo") }
		mountsBefore := mounts()

		t.Log("The CPU manager's policy goes to static and back, by field and by flag, without a crash")

		for _, step := range []struct{ settings, policy string }{
			{`extraConfig: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}`, "static"},
			{`extraConfig: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}, extraArgs: {cpu-manager-policy: none}`, "none"},
		} {
			n.patch("cpu", step.settings)
			n.apply()
			n.prints("cat /var/lib/kubelet/cpu_manager_state", `"policyName":"`+step.policy+`"`)
		}

		t.Log("An upgrade keeps the pod's containers")
		use(n, currentVersion())
		n.apply()
		n.prints("kubectl --kubeconfig "+n.rig.Cluster.Kubeconfig+" get node "+n.Name, "v"+currentVersion())
		n.ready(n.Name)
		n.runs("static-"+n.Name, 2)

		assert.Equal(t, containers, n.containers(n.Name))
		assert.Equal(t, mountsBefore, mounts())
		assert.Equal(t, "3", n.sh("keelson get service -o jsonpath={.spec.restarts}"))
		assert.NotContains(t, n.AgentLog(n.ctx()), "the kubelet exited")
	})
}

func TestSwitchingRunnersLeavesOneKubelet(t *testing.T) {
	t.Parallel()

	n := nodeWithKubelets(t, sandbox.HostOptions{Name: "switch"})
	useBinary(n, currentVersion())

	pid := n.join()
	n.runPod()
	containers := n.containers(n.Name)

	for _, step := range []struct {
		use   installer
		tasks string
	}{{useImage, "1"}, {useBinary, "0"}} {
		// The agent that switches is not the one that started the old kubelet.
		n.killAgent()
		step.use(n, currentVersion())
		n.start()

		pid = n.replaced(pid)
		assert.Equal(t, []string{strconv.Itoa(pid)}, n.kubelets())
		assert.Equal(t, step.tasks, n.sh("ctr -n keelson containers ls -q | wc -l"))
	}

	assert.Equal(t, containers, n.containers(n.Name))

	t.Log("A binary that the package manager replaced is pending until apply")
	useBinary(n, previousVersion())
	assert.Contains(t, n.sh("keelson status"), "the kubelet on PATH has been replaced")
	n.sh("kill -9 %d", pid)
	assert.Equal(t, "Kubernetes v"+currentVersion(), n.sh("/proc/%d/exe --version", n.replaced(pid)))
	assert.Equal(t, "Kubernetes v"+previousVersion(), n.sh("/proc/%d/exe --version", n.apply()))
}

func TestOperatorCommands(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "commands"})
	first := n.join()

	n.sh("systemd-run --property=DefaultDependencies=no --property=StandardOutput=file:/tmp/followed keelson logs -f")
	n.sh("systemd-run --property=DefaultDependencies=no --property=StandardOutput=file:/tmp/watched keelson get service -w")
	n.prints("cat /tmp/watched", "created   kubelet")
	assert.Contains(t, n.sh("keelson service restart"), "running, healthy")
	n.prints("grep ^updated /tmp/watched", "an operator restarted it")
	assert.Empty(t, n.sh("keelson get service -l absent"))
	assert.NotEqual(t, first, n.healthy())
	n.prints("grep -c 'Started kubelet' /tmp/followed", "2")

	n.sh("keelson service stop; systemctl restart %s", rig.Unit)
	n.firstLine("an operator stopped the kubelet")
	assert.Empty(t, n.kubelets())
	n.sh("keelson service start")

	t.Log("A managed file is repaired")
	n.sh("rm /etc/kubernetes/pki/ca.crt; echo '# edited' >> /etc/kubernetes/kubelet.yaml")
	n.prints("test -e /etc/kubernetes/pki/ca.crt && grep -c edited /etc/kubernetes/kubelet.yaml", "0")

	t.Log("A pause survives an agent restart, stops repairs and refuses changes")
	n.sh("keelson pause; systemctl restart %s; echo 'podsPerCore: 33' >> /etc/kubernetes/kubelet.yaml", rig.Unit)
	n.start()
	n.sh("keelson service restart")
	n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.PodsPerCore == 33 })
	n.patch("pods", "extraConfig: {maxPods: 42}")
	assert.Contains(t, n.fails("keelson apply"), "the node is paused")

	n.sh("keelson resume")
	n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.PodsPerCore == 0 && c.MaxPods == 110 })
	n.apply()

	t.Log("A kubelet starts even if it cannot write its log")
	n.sh("mount --bind /var/lib/keelson/logs{,}; mount -o remount,bind,ro /var/lib/keelson/logs; keelson service restart")
	n.prints("keelson status", "the kubelet's output is being lost")
}
