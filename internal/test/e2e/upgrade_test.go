//go:build linux && e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

// releaseCommit is the released build that every later build must be able to take over from.
const releaseCommit = "a054e1761702717a5ed3d67c6cdacb51f310fd77"

// The values of maxPods in the second and third revisions that the release makes.
const secondMaxPods, thirdMaxPods = 42, 43

// releaseDropIn makes the unit run the released daemon. Removing it is the upgrade.
const releaseDropIn = "/etc/systemd/system/" + rig.Unit + ".d/release.conf"

// The stored sample is tested in every clone, so that it is known to work where it is the only test.
func TestUpgradeFromTheRelease(t *testing.T) {
	t.Parallel()

	t.Run("stored sample", func(t *testing.T) {
		t.Parallel()

		if *recordSample {
			recordReleaseSample(t)
		}

		sample := readReleaseSample(t)
		sample.restore(t).checkUpgrade(sample.History, "keelson")
	})

	if err := exec.CommandContext(t.Context(), "git", "cat-file", "-e", releaseCommit+"^{commit}").Run(); err != nil {
		t.Logf("This source tree has no commit %s (%v), so the upgrade is tested from the stored sample alone. "+
			"The released daemon and CLI are not run; `git fetch --unshallow` adds them.", releaseCommit, err)

		return
	}

	t.Run("released binaries", func(t *testing.T) {
		t.Parallel()

		release := buildRelease(t)

		t.Run("process", func(t *testing.T) {
			t.Parallel()

			n := newNode(t, sandbox.HostOptions{Name: "upgrade", Dirs: []string{release}})

			n.runRelease(release)
			n.checkUpgrade(n.historyFrom(release+"/keelson"), release+"/keelson")
		})

		t.Run("container", func(t *testing.T) {
			t.Parallel()

			newNode(t, sandbox.HostOptions{Name: "snapshot", Dirs: []string{release}}).keepsTheReleasesSnapshot(release)
		})
	})
}

func TestANewRuleDoesNotStopTheLastGoodRevision(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "new-rule"})
	n.hostConfig("probation: 1s")
	n.patch("pods", "extraConfig: {maxPods: 42}")
	n.join()
	n.sh("systemctl stop %s", rig.Unit)

	t.Log("The stored revision gets an unknown key, which the kubelet ignores and Keelson refuses")
	n.sh("sed -i 's/maxPods: 42/&, memorySwap: {behavior: NoSwap}/' /etc/keelson/patches/pods.yaml")

	revisions := store.New(n.Path("/var/lib/keelson"), configdir.Dir{Path: n.Path("/etc/keelson"), Disk: fsutil.Private{}})
	n.must(revisions.Load(func(store.Revision) {}))

	layers, problems := revisions.Dir.Read()
	n.must(problems.Err())

	good := *revisions.Good()
	good.Layers = layers
	n.must(revisions.Record(good))

	n.must(n.Reboot(n.ctx()))
	n.start()
	n.healthy()
	n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 42 })
	n.runPod()
	n.prints("keelson status", "this revision still runs, but the next change must correct it")
	assert.Contains(t, n.fails("keelson patch --name label -p 'machine: {nodeLabels: {example.com/rack: a}}'"), "memorySwap.behavior")

	n.sh("rm /etc/keelson/patches/pods.yaml")
	n.apply()
	assert.NotContains(t, n.sh("keelson status"), "must correct it")
}

func TestARolledBackUpgradeIsNotRepeated(t *testing.T) {
	t.Parallel()

	warning := "the kubelet on PATH is version " + currentVersion() + ", which was rolled back at revision %d, so the node keeps " + previousVersion() + "; run `keelson apply --upgrade-kubelet`"

	n := nodeWithKubelets(t, sandbox.HostOptions{Name: "pinned"})
	n.sh("install %s /usr/bin/kubelet", kubeletBinary(t, previousVersion()))
	n.hostConfig("probation: 1s")
	n.join()

	runs := func(version string) {
		t.Helper()
		require.Equal(t, "Kubernetes v"+version, n.sh("/proc/%d/exe --version", n.healthy()))
	}
	annotate := func(value string) {
		n.write("patches/note.yaml", "machine: {nodeAnnotations: {example.com/note: "+value+"}}")
	}

	t.Log("A plain apply upgrades, here to a kubelet that is earlier on PATH, and a rollback undoes that")
	useBinary(n, currentVersion())
	n.sh("cp -r /etc/keelson /config; keelson apply -f /config")
	runs(currentVersion())
	n.sh("keelson rollback")
	runs(previousVersion())
	assert.Contains(t, n.sh("keelson apply -f /config 2>&1"), fmt.Sprintf(warning, 3))
	runs(previousVersion())

	t.Log("The upgrade is asked for again, and is rolled back automatically")
	n.patch("bad", diesAtStart)
	assert.Contains(t, n.fails("keelson apply --upgrade-kubelet"), "revision 3 is active again")
	n.sh("rm /etc/keelson/patches/bad.yaml")

	for _, step := range []func(){
		func() { n.sh("keelson apply -f /config") },
		func() { n.sh("keelson patch --name label -p 'machine: {nodeLabels: {example.com/rack: a}}'") },
		func() { annotate("applied"); n.apply() },
		func() { annotate("reloaded"); n.hangup(); n.prints("keelson get machineconfig -o yaml", "reloaded") },
		func() {
			annotate("restarted")
			n.sh("systemctl restart %s", rig.Unit)
			n.prints("keelson get machineconfig -o yaml", "restarted")
		},
		func() { n.must(n.Reboot(n.ctx())); n.start() },
	} {
		step()
		runs(previousVersion())
		assert.Contains(t, n.sh("keelson status"), fmt.Sprintf(warning, 4))
	}

	n.sh("keelson apply --upgrade-kubelet")
	runs(currentVersion())
	assert.NotContains(t, n.sh("keelson status"), "--upgrade-kubelet")
}

// buildRelease returns a directory with the released keelson and keelsond, built from git history.
func buildRelease(t *testing.T) string {
	source, bin := t.TempDir(), t.TempDir()

	inRepository(t, `set -o pipefail; git archive "$1" | tar -x -C "$2"`, releaseCommit, source)
	require.NoError(t, rig.Build(t.Context(), source, bin+"/", "./cmd/..."))

	return bin
}

// runRelease starts the released daemon, and leaves it running with a pod and three revisions.
func (n *node) runRelease(bin string) {
	n.must(n.WriteFile(releaseDropIn, []byte("[Service]\nExecStart=\nExecStart="+bin+"/keelsond\n"), 0o644))
	n.join()
	n.runPod()
	require.Equal(n.t, bin+"/keelsond", n.sh("readlink /proc/%s/exe", n.unit("MainPID")))

	for _, maxPods := range []int{secondMaxPods, thirdMaxPods} {
		n.patch("pods", "extraConfig: {maxPods: "+strconv.Itoa(maxPods)+"}")
		n.sh("%s/keelson apply", bin)
	}
}

// checkUpgrade starts this build's daemon on a node where the release's kubelet and a pod are
// running. history is what the release reported, and cli is the program that asks for the rollback.
func (n *node) checkUpgrade(history []releasedRevision, cli string) {
	t := n.t

	kubelets, containers, files := n.kubelets(), n.containers(n.Name), n.kubeletFileStates()
	require.Len(t, kubelets, 1)
	require.NotEmpty(t, containers)
	require.Len(t, history, 3)

	t.Log("The new daemon takes over without restarting the kubelet or rewriting its files")
	n.sh("rm -f %s; systemctl daemon-reload; systemctl restart %s", releaseDropIn, rig.Unit)
	require.Equal(t, "/usr/local/bin/keelsond", n.sh("readlink /proc/%s/exe", n.unit("MainPID")))

	pid := n.healthy()
	assert.Equal(t, kubelets[0], strconv.Itoa(pid))
	assert.Equal(t, containers, n.containers(n.Name))
	assert.Equal(t, files, n.kubeletFileStates())

	t.Log("The history is complete")
	assert.Equal(t, history, n.historyFrom("keelson"))
	assert.Equal(t, history, n.historyFrom(cli))
	assert.Regexp(t, `(?s)\n-.*maxPods: 42.*\n\+.*maxPods: 43`, n.sh("%s history 3", cli))

	t.Log("Applying the unchanged config makes no revision and no restart")
	assert.Equal(t, pid, n.apply())
	assert.Equal(t, history, n.historyFrom("keelson"))

	t.Log("A rollback returns to a revision that the release made")
	n.sh("%s rollback", cli)
	n.replaced(pid)
	n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == secondMaxPods })
	assert.Contains(t, n.sh("cat /etc/keelson/patches/pods.yaml"), "maxPods: 42")
	assert.Equal(t, containers, n.containers(n.Name))

	after := n.historyFrom(cli)
	require.Len(t, after, 4)
	assert.Equal(t, "rollback active", after[3].Cause+" "+after[3].State)
}

// kubeletFileStates includes inodes and times, so rewriting a file with the same bytes shows too.
func (n *node) kubeletFileStates() string {
	return n.sh(`find /etc/kubernetes /var/lib/kubelet/pki /var/lib/keelson/kubelets -type f -printf '%%m %%i %%T@ ' -exec sha256sum {} \; | sort`)
}

// releasedRevision has the fields of `keelson history -o json` that an upgrade must keep.
type releasedRevision struct {
	Number         int      `json:"number"`
	Time           string   `json:"time"`
	Author         string   `json:"author,omitempty"`
	Cause          string   `json:"cause"`
	State          string   `json:"state"`
	KubeletVersion string   `json:"kubeletVersion"`
	Changed        []string `json:"changed,omitempty"`
}

func (n *node) historyFrom(cli string) []releasedRevision {
	var history struct{ Revisions []releasedRevision }

	n.must(json.Unmarshal([]byte(n.sh("%s history -o json", cli)), &history))

	return history.Revisions
}
