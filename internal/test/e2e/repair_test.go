//go:build linux && e2e

package e2e_test

import (
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// These shell commands damage the file $f.
const (
	emptied    = `: > $f`
	zeroFilled = `s=$(stat -Lc %s $f); : > $f; truncate -s $s $f`
	truncated  = `truncate -s $(($(stat -Lc %s $f) * 3 / 4)) $f`
)

func (n *node) damage(command string, files ...string) {
	n.t.Helper()
	n.sh("for f in %s; do %s; done", strings.Join(files, " "), command)
}

// repaired waits for a warning about each file, checks that it was logged and the file kept, and then dismisses the warnings.
func (n *node) repaired(files ...string) {
	n.t.Helper()

	for _, file := range files {
		n.prints("keelson status | grep '^Warning: repaired'", file+" was damaged, and is kept as "+path.Base(file)+".aside")
		assert.Contains(n.t, n.AgentLog(n.ctx()), file+" was damaged")
		n.sh("rm %s.aside", file)
	}

	n.sh("rm -r /var/lib/keelson/repairs")
}

// whileStopped runs damage while no kubelet runs, and waits for a healthy one.
func (n *node) whileStopped(damage func()) {
	n.t.Helper()
	n.sh("keelson service stop")
	damage()
	n.sh("keelson service start || true")
	n.healthy()
}

func under(dir string, names ...string) (files []string) {
	for _, name := range names {
		files = append(files, path.Join(dir, name))
	}

	return files
}

func TestDamageIsRepaired(t *testing.T) {
	t.Parallel()

	n := nodeWithKubelets(t, sandbox.HostOptions{Name: "repair"})
	useBinary(n, currentVersion())
	n.patch("gates", "extraConfig: {featureGates: {KubeletEnsureSecretPulledImages: true, ResourceHealthStatus: true}}")
	n.join()
	n.runPod()

	containers := n.containers(n.Name)

	assert.NotContains(t, n.sh("keelson status"), "repaired")

	for _, step := range []func(*node){damageTheAgentsFiles, damageTheKubeletsState, damageTheCredentials, damageThePinnedKubelet} {
		step(n)
		n.ready(n.Name)
		assert.Equal(t, containers, n.containers(n.Name))
	}
}

func damageTheAgentsFiles(n *node) {
	n.t.Log("The daemon starts with all its files empty, zero-filled or truncated, and says that a pause is lost")

	pid := n.healthy()

	for _, command := range []string{emptied, zeroFilled, truncated} {
		files := under("/var/lib/keelson", "orders.json", "launch.json", "hostname", "addresses", "staged.json", "adoption.json")
		if command != truncated { // these two would still be readable
			files = append(files, under("/var/lib/keelson", "format", "containerd-endpoint")...)
		}

		n.sh("keelson pause; systemctl stop %s", rig.Unit)
		n.sh(`cd /var/lib/keelson; echo '{"record": {}}' | tee staged.json adoption.json; echo -n unix:///run/containerd/containerd.sock > containerd-endpoint`)
		n.damage(command, append(files, "/var/lib/keelson/verified/*")...)
		n.start()
		assert.Equal(n.t, pid, n.healthy())

		n.sh("systemctl restart %s", rig.Unit)
		n.prints("keelson status", "any pause or stop is lost")
		n.repaired(files...)
	}
}

func damageTheKubeletsState(n *node) {
	n.t.Log("The kubelet's damaged state files are set aside before it starts")

	files := under("/var/lib/kubelet", "allocated_pods_state", "actuated_pods_state", "dra_manager_state", "cpu_manager_state", "memory_manager_state")
	failures := func() int { return strings.Count(n.AgentLog(n.ctx()), "the kubelet exited") }

	// These do not keep the kubelet from starting.
	tolerated := under("/var/lib/kubelet", "device-plugins/kubelet_internal_checkpoint", "dra_health_state", "graceful_node_shutdown_state",
		"image_manager/pulling/sha256-0", "image_manager/pulled/sha256-0")

	// The kubelet does not write all of them again at a start.
	n.sh("mkdir /tmp/saved; cp %s /tmp/saved", strings.Join(files, " "))

	const fromSaved = "cp /tmp/saved/${f##*/} $f; "

	for i, command := range []string{emptied, zeroFilled, truncated} {
		n.whileStopped(func() {
			n.damage(fromSaved+command, files...)
			n.damage("head -c "+strconv.Itoa(i)+" /dev/zero > $f", tolerated...)
		})
		n.repaired(files...)
	}

	assert.Zero(n.t, failures())

	n.t.Log("A wrong checksum, or a pod's zero-filled user namespace file, makes one start fail")

	userns := n.sh("ls -d /var/lib/kubelet/pods/* | head -1") + "/userns"
	n.sh("head -c 100 /dev/zero > /tmp/saved/userns")

	for i, file := range []string{files[0], files[1], files[2], userns} {
		n.whileStopped(func() {
			n.damage(`sed -E 's/("[cC]hecksum":)[0-9]+/\11/g' /tmp/saved/${f##*/} > $f`, file)
		})
		n.repaired(file)
		n.healthy()
		assert.Equal(n.t, i+1, failures(), file)
	}
}

func damageTheCredentials(n *node) {
	n.t.Log("A damaged kubeconfig or serving certificate is replaced")

	files := []string{"/etc/kubernetes/kubeconfig-kubelet", "/var/lib/kubelet/pki/kubelet.crt"}
	n.whileStopped(func() { n.damage(emptied, files...) })
	n.repaired(files...)

	n.t.Log("With an empty client certificate, or one whose key is cut off, the node joins again")

	for _, command := range []string{emptied, "truncate -s -40 $f"} {
		file := n.sh("readlink -f /var/lib/kubelet/pki/kubelet-client-current.pem")
		n.whileStopped(func() { n.damage(command, file) })
		n.repaired(file)
	}
}

func damageThePinnedKubelet(n *node) {
	pinned := n.sh("ls /var/lib/keelson/kubelets/*/kubelet")

	n.t.Log("A pinned kubelet that is truncated, or altered with no change of size or time, is restored from its source")

	for _, command := range []string{truncated, "touch -r $f /tmp/time; dd if=/dev/zero of=$f bs=1M seek=1 count=20 conv=notrunc; touch -r /tmp/time $f"} {
		n.whileStopped(func() { n.damage(command, pinned) })
		n.repaired(pinned)
		n.sh("cmp %s /usr/local/bin/kubelet", pinned)
	}

	n.t.Log("If the source has changed, the status says so, even after a restart of the agent, and apply pins again")
	n.sh("keelson service stop; echo >> /usr/local/bin/kubelet")
	n.damage(truncated, pinned)
	n.sh("keelson service start || true")
	n.firstLine("/usr/local/bin/kubelet no longer has that kubelet")
	n.sh("systemctl restart %s", rig.Unit)
	n.firstLine("run `keelson apply --upgrade-kubelet` to pin the one that is installed now")
	assert.Empty(n.t, n.kubelets())
	n.sh("cmp /proc/%d/exe /usr/local/bin/kubelet", n.apply())
}
