package membership

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const removePods = "remove pods at unix:///run/containerd/containerd.sock"

func (n *testNode) reset(force bool) ResetResult {
	n.calls = nil

	return n.Reset(n.timeout(), ResetRequest{Force: force}, ignoreProgress)
}

func (n *testNode) hasIdentity() bool {
	return n.read(kubelet.CertDir+"/kubelet-client-current.pem") != ""
}

func (n *testNode) assertReset(result ResetResult) {
	n.t.Helper()
	assert.Equal(n.t, apply.Applied, result.Outcome, result.Message)
	assert.Empty(n.t, n.configFiles())
	assert.False(n.t, n.hasIdentity())
	assert.True(n.t, n.conditionRemoved)
	assert.Empty(n.t, ensure.Value(n.State.List(n.t.Context(), n.ClearOnReset[0])).Items)
}

func TestReset(t *testing.T) {
	test(t, "joined node", func(t *testing.T, n *testNode) {
		n.join()

		result := n.reset(false)
		n.assertReset(result)
		assert.Equal(t, []string{"drain", "supervisor stop", removePods, "supervisor forget"}, n.calls)
		assert.Contains(t, result.NextSteps[0], "kubectl delete node worker")
		require.Len(t, result.Backups, 2)
		assert.FileExists(t, result.Backups[0]+"/patches/00-cluster.yaml")
		assert.FileExists(t, result.Backups[1]+"/kubelet-client-current.pem")

		assert.Equal(t, apply.Unchanged, n.reset(false).Outcome)
		assert.Empty(t, n.calls)
	})

	test(t, "another tool's pods and identity are not touched", func(t *testing.T, n *testNode) {
		n.issueCertificate(kubelet.CertDir, time.Hour)
		n.write("/etc/keelson/config.yaml", "version: v1alpha1")

		assert.Equal(t, apply.Applied, n.reset(false).Outcome)
		assert.Equal(t, []string{"supervisor stop", "supervisor forget"}, n.calls)
		assert.Empty(t, n.configFiles())
		assert.True(t, n.hasIdentity())
	})

	test(t, "a deleted Node is not drained", func(t *testing.T, n *testNode) {
		n.join()
		n.put(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: nodename}))
		n.assertReset(n.reset(false))
		assert.NotContains(t, n.calls, "drain")
	})

	test(t, "pods that cannot be removed are a warning", func(t *testing.T, n *testNode) {
		n.join()
		n.fail[removePods] = true

		result := n.reset(false)
		n.assertReset(result)
		assert.Contains(t, strings.Join(result.Warnings, ""), "crictl")
	})

	for _, call := range []string{"supervisor stop", "supervisor forget"} {
		test(t, "a second reset finishes after a failure of "+call, func(t *testing.T, n *testNode) {
			n.join()
			n.fail[call] = true
			assert.Equal(t, apply.Pending, n.reset(false).Outcome)

			clear(n.fail)
			n.assertReset(n.reset(false))
			assert.Equal(t, []string{"supervisor stop", removePods, "supervisor forget"}, n.calls)
		})
	}

	test(t, "paused node", func(t *testing.T, n *testNode) {
		n.join()
		n.paused = true
		assert.Contains(t, n.reset(true).Message, "keelson resume")
		assert.Empty(t, n.calls)
	})
}

func TestResetRefusesAControlPlaneNode(t *testing.T) {
	test(t, "even with force", func(t *testing.T, n *testNode) {
		n.join()
		n.write(kubelet.ManifestsDir+"/etcd.yaml", "")

		result := n.reset(true)
		assert.Equal(t, apply.Refused, result.Outcome)
		assert.Contains(t, result.Message, "kubeadm reset")
		assert.Empty(t, n.calls)
	})
}

func TestResetNeedsForceWhenItCannotDrain(t *testing.T) {
	for name, setup := range map[string]func(*testNode){
		"drain fails":        func(n *testNode) { n.fail["drain"] = true },
		"kubelet is stopped": func(n *testNode) { n.put(runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{})) },
		"API server unreachable": func(n *testNode) {
			n.put(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: nodename, UID: "uid", Stale: true}))
		},
		"unreadable launch.json": func(n *testNode) { n.lastErr = errors.New("launch.json is damaged") },
	} {
		test(t, name, func(t *testing.T, n *testNode) {
			n.join()
			setup(n)

			result := n.reset(false)
			require.Equal(t, apply.Refused, result.Outcome)
			assert.Contains(t, result.Message, "keelson reset --force")
			assert.NotContains(t, n.calls, "supervisor stop")
			assert.Contains(t, n.configFiles(), "config.yaml")

			n.assertReset(n.reset(true))
			assert.Equal(t, []string{"supervisor stop", removePods, "supervisor forget"}, n.calls)
		})
	}
}

func TestForcedResetWithNeitherLaunchNorRevision(t *testing.T) {
	test(t, "the runtime is unknown", func(t *testing.T, n *testNode) {
		n.join()
		n.active, n.lastErr = nil, errors.New("launch.json is damaged")

		result := n.reset(true)
		n.assertReset(result)
		assert.NotContains(t, n.calls, removePods)
		assert.Contains(t, strings.Join(result.Warnings, ""), "crictl")
	})
}

func TestResetDoesNotDrainBeforeItsTurn(t *testing.T) {
	for name, block := range map[string]func(n *testNode, until chan struct{}){
		"apply loop is busy": func(n *testNode, until chan struct{}) { n.loopBusy = until },
		"lock is held":       func(n *testNode, until chan struct{}) { n.jobs <- func(context.Context) { <-until } },
	} {
		test(t, name, func(t *testing.T, n *testNode) {
			n.join()

			// The client gives up first.
			until := make(chan struct{})
			block(n, until)
			time.AfterFunc(time.Hour, func() { close(until) })

			assert.Equal(t, apply.Refused, n.reset(false).Outcome)
			time.Sleep(time.Hour)
			assert.Empty(t, n.calls)
		})
	}
}
