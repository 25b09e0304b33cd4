package membership

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

const (
	undoFile  = "/var/lib/keelson/undo.json"
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/" + nodename
)

// adoptKubeadmKubelet adopts a unit that could run the node again.
func (n *testNode) adoptKubeadmKubelet() {
	n.runKubeadmKubelet("")
	n.write(unitFile, fmt.Sprintf("[Service]\nEnvironmentFile=-/srv/flags\nExecStart=%[1]s/bin/kubelet --config %[1]s/srv/config.yaml --kubeconfig %[1]s/srv/kubelet.conf $FLAGS\n", n.root))
	n.write("/proc/sys/kernel/hostname", "Worker\n")
	n.write("/etc/keelson/patches/short.yaml", "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, probation: 2s}")
	n.writeUnitsKubeconfig(n.api.URL)
	n.api.objects.Store(leasePath, map[string]any{"spec": map[string]any{"renewTime": time.Now().Add(time.Hour)}})
	require.Equal(n.t, apply.Applied, n.adopt(false).Outcome)
	n.write(kubelet.KubeconfigPath, "Keelson's")
	n.calls = nil
}

func (n *testNode) writeUnitsKubeconfig(endpoint string) {
	n.write("/srv/kubelet.conf", bootstrap.Info{Endpoint: endpoint, CA: n.api.ca}.Kubeconfig()+
		"users: [{user: {client-certificate: pki/kubelet-client-current.pem, client-key: pki/kubelet-client-current.pem}}]")
}

func (n *testNode) undo(dryRun bool) UndoResult {
	defer synctest.Wait() // for Run's check of the journal

	return n.Undo(n.timeout(), dryRun, ignoreProgress)
}

// assertOwner checks that exactly one of the two runs the node, and that the undo has left nothing behind.
func (n *testNode) assertOwner(keelson bool) {
	n.t.Helper()
	assert.Equal(n.t, !keelson, n.unitRunning)
	assert.Equal(n.t, !keelson, n.conditionRemoved)
	assert.Equal(n.t, keelson, n.Unit.Masked())
	assert.Equal(n.t, keelson, nodestate.Read(n.t.Context(), n.State).Service.PID != 0)
	assert.Equal(n.t, keelson, len(n.configFiles()) > 0)
	assert.Equal(n.t, keelson, n.read(kubelet.KubeconfigPath) != "")
	assert.Contains(n.t, n.read(unitFile)+n.read(unitFile+".keelson-aside"), "ExecStart")
	assert.NoFileExists(n.t, n.root+undoFile)
	assert.NoDirExists(n.t, n.root+unitFile+".d")
}

func TestUndo(t *testing.T) {
	test(t, "success", func(t *testing.T, n *testNode) {
		n.adoptKubeadmKubelet()

		planned := n.undo(true)
		require.Equal(t, apply.Planned, planned.Outcome, planned.Message)
		assert.NotNil(t, planned.Difference)
		assert.Empty(t, n.calls)

		result := n.undo(false)
		require.Equal(t, Result{Outcome: apply.Applied, Nodename: nodename}, result.Result)
		n.assertOwner(false)
		assert.FileExists(t, result.Backups[0]+"/patches/"+adoptedPatch)
		assert.FileExists(t, n.root+kubelet.ClientCAPath)
		assert.FileExists(t, n.root+kubelet.CertDir+"/kubelet-client-current.pem")

		assert.Equal(t, apply.Unchanged, n.undo(false).Outcome)
		assert.Equal(t, apply.Applied, n.adopt(false).Outcome)
	})

	test(t, "the unit is not enabled", func(t *testing.T, n *testNode) {
		const link = "/etc/systemd/system/multi-user.target.wants/kubelet.service"

		n.adoptKubeadmKubelet()
		n.write(link, "")
		assert.Empty(t, n.undo(true).Warnings)

		require.NoError(t, os.Remove(n.root+link))
		n.unitState = "disabled"
		assert.Regexp(t, "not enabled", n.undo(true).Warnings)
		assert.Empty(t, n.calls)

		assert.Equal(t, apply.Applied, n.undo(false).Outcome)
		assert.True(t, n.Unit.StartsAtBoot(t.Context(), "kubelet.service"))
	})
}

func TestUndoGoesOfflineOnlyIfTheAPIServerIsDown(t *testing.T) {
	answer := func(status int) func(*testNode) {
		return func(n *testNode) { n.api.objects.Store("/api/v1/nodes/"+nodename, status) }
	}

	for name, c := range map[string]struct {
		setup func(*testNode)
		down  bool
	}{
		"connection refused": {func(n *testNode) { n.api.Close() }, true},
		"503":                {answer(http.StatusServiceUnavailable), true},
		"401":                {answer(http.StatusUnauthorized), false},
		"another CA": {func(n *testNode) {
			n.api.ca = certs.Parse([]byte(testpki.NewCA("other").PEM))
			n.writeUnitsKubeconfig(n.api.URL)
		}, false},
	} {
		test(t, name, func(t *testing.T, n *testNode) {
			n.adoptKubeadmKubelet()
			n.put(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: nodename, Stale: true}))
			c.setup(n)

			if result := n.undo(false); c.down {
				assert.Regexp(t, "unreachable", result.Warnings)
			} else {
				assert.Equal(t, apply.Refused, result.Outcome)
				assert.Contains(t, result.Message, "/srv/kubelet.conf")
			}

			n.assertOwner(!c.down)
		})
	}
}

func TestUndoRefusals(t *testing.T) {
	for want, setup := range map[string]func(*testNode){
		"not adopted":               func(n *testNode) { _ = os.Remove(n.root + unitFile) },
		"keelson resume":            func(n *testNode) { n.paused = true },
		"machine.pods":              func(n *testNode) { n.last.Pods = map[string]k8s.Document{"web": "{}"} },
		"has no unit file":          func(n *testNode) { _ = os.Remove(n.root + unitFile + ".keelson-aside") },
		"install the kubelet there": func(n *testNode) { _ = os.Remove(n.root + "/bin/kubelet") },
		"restore the file":          func(n *testNode) { _ = os.Remove(n.root + "/srv/config.yaml") },
		"never adopted":             func(n *testNode) { n.write("/srv/flags", "FLAGS=--kubeconfig=") },
		"is expired":                func(n *testNode) { n.issueCertificate("/srv/pki", -time.Hour) },
		`would run as "other"`:      func(n *testNode) { n.write("/proc/sys/kernel/hostname", "other") },
		"could not reach":           func(n *testNode) { n.writeUnitsKubeconfig(strings.Replace(n.api.URL, "https", "http", 1)) },
		"has no Node":               func(n *testNode) { n.api.objects.Delete("/api/v1/nodes/" + nodename) },
		"state files":               func(n *testNode) { n.write("/srv/flags", "FLAGS=--cpu-manager-policy=static") },
		"no room; make some":        func(n *testNode) { n.handoverFindings = kubelet.Findings{{Message: "no room", Hint: "make some"}} },
	} {
		test(t, want, func(t *testing.T, n *testNode) {
			n.adoptKubeadmKubelet()
			setup(n)

			result := n.undo(false)
			assert.Equal(t, apply.Refused, result.Outcome)
			assert.Contains(t, result.Message, want)
			assert.Empty(t, n.calls)
			assert.NoFileExists(t, n.root+undoFile)
		})
	}
}

func TestUndoReturnsToKeelsonIfTheUnitFails(t *testing.T) {
	for want, setup := range map[string]func(*testNode){
		"injected failure": func(n *testNode) { n.fail["systemctl start"] = true },
		"exited":           func(n *testNode) { n.unitExits = true },
		"[Install]":        func(n *testNode) { n.unitState = "static" },
		"has not renewed":  func(n *testNode) { n.api.objects.Delete(leasePath) },
		"no longer Ready": func(n *testNode) {
			time.AfterFunc(time.Second, func() { n.api.objects.Store("/api/v1/nodes/"+nodename, corev1.Node{}) })
		},
	} {
		test(t, want, func(t *testing.T, n *testNode) {
			n.adoptKubeadmKubelet()
			setup(n)

			result := n.undo(false)
			assert.Equal(t, apply.RolledBack, result.Outcome)
			assert.Contains(t, result.Message, want)
			n.assertOwner(true)
		})
	}
}

func TestUndoRetriesAFailedStep(t *testing.T) {
	for call, keelson := range map[string]bool{"supervisor forget": false, "systemctl daemon-reload": true} {
		test(t, call, func(t *testing.T, n *testNode) {
			n.adoptKubeadmKubelet()
			n.fail[call] = true

			assert.Equal(t, apply.Pending, n.undo(false).Outcome)
			assert.Contains(t, n.adoptionStatus(), "injected failure")

			n.stopFailing()
			time.Sleep(time.Minute)
			synctest.Wait()
			n.assertOwner(keelson)
			assert.Empty(t, n.adoptionStatus())
		})
	}
}

func TestUndoRecoversFromACrashAfterEachStep(t *testing.T) {
	const commit = 3

	for last := range 8 {
		for _, damaged := range []bool{false, true} {
			test(t, fmt.Sprint(last, damaged), func(t *testing.T, n *testNode) {
				n.adoptKubeadmKubelet()
				n.stop()

				u, ctx := &undoer{shared: n.shared}, t.Context()
				for _, step := range []func() error{
					u.writeJournal,
					func() error { return u.stopKubelet(ctx) },
					func() error { return u.Unit.StartUntilReboot(ctx) },
					commit: func() error { u.journal.Committed = true; return u.writeJournal() },
					func() error { return os.Remove(u.dir.Base()) },
					func() error { return u.files.Release(nil) },
					u.Unit.EndTrial,
					func() error { return u.Unit.Restore(ctx, true) },
				}[:last+1] {
					require.NoError(t, step())
				}

				if damaged {
					n.write(undoFile, "{")
				}

				n.start()
				n.assertOwner(last < commit || last == commit && damaged)
			})
		}
	}
}
