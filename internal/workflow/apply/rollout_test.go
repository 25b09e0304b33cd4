package apply_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
)

const optIn = "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, clusterPatches: true}"

func fromCluster(name, text string) apply.Request {
	return apply.Request{
		Cause: apply.Rollout, Patch: apply.PatchFile{Name: name, Data: []byte(text)},
		Rollout: apply.RolloutOptions{MayRestart: true, SelectedLabels: []string{"pool"}},
	}
}

func inFleet(t *testing.T, test func(*testing.T, *node)) {
	fresh(t, func(t *testing.T, n *node) {
		n.write("config.yaml", maxPods(100)+"\n  nodeLabels: {pool: a}")
		n.write("patches/host.yaml", optIn)
		n.restart()
		test(t, n)
	})
}

func TestNodePatchesApplyAfterTheBaseAndBeforeLocalPatches(t *testing.T) {
	inFleet(t, func(t *testing.T, n *node) {
		overridden := func() string { return fmt.Sprint(n.loop.RolloutStatus().Patches(t.Context())["b"].Overridden) }
		files := tree(n.configDir)

		n.expect(fromCluster("b", maxPods(3)+"\n  nodeLabels: {x: y}"), apply.Applied, 2, "")
		n.expect(fromCluster("a", maxPods(2)), apply.Applied, 3, "")
		assert.Equal(t, []string{"maxPods"}, n.loop.RolloutStatus().Patches(t.Context())["a"].Overridden)
		assert.Equal(t, files, tree(n.configDir))
		assert.Empty(t, n.drift())

		n.reboot()
		n.runs(3, 3)

		n.expect(patch("own", "machine: {nodeLabels: {other: z}}"), apply.Applied, 4, "")
		assert.Equal(t, "[]", overridden())
		n.expect(patch("own", "machine: {nodeLabels: {x: z}, kubelet: {extraArgs: {max-pods: 4}}}"), apply.Applied, 5, "")
		assert.Equal(t, "[label x maxPods]", overridden())

		t.Log("A rollback keeps them, and opting out drops them")
		n.expect(apply.Request{Cause: apply.Rollback, Target: 1}, apply.Applied, 6, "")
		n.runs(6, 3)
		n.expect(patch("host", "{}"), apply.Applied, 7, "")
		n.runs(7, 100)
	})
}

func TestSettingsThatANodePatchMayNotChange(t *testing.T) {
	inFleet(t, func(t *testing.T, n *node) {
		n.expect(patch("hides", "machine: {network: {hostname: node}}"), apply.Applied, 2, "")

		for text, message := range map[string]string{
			"{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, kubeletBinary: /bin/sh}":        "HostConfig",
			"cluster: {token: abcdef.0123456789abcdef}":                                           "the settings under cluster",
			"[{op: add, path: /cluster, value: {network: {dnsDomain: x}}}]":                       "the settings under cluster",
			"machine: {network: {hostname: hidden-by-a-local-patch}}":                             "the node's name or registration",
			"machine: {kubelet: {skipNodeRegistration: false}}":                                   "the node's name or registration",
			"machine: {nodeTaints: {a: NoSchedule}}":                                              "the node's name or registration",
			"machine: {kubelet: {extraArgs: {hostname_override: x}}}":                             "--hostname-override",
			"machine: {kubelet: {extraConfig: {providerID: x}}}":                                  "providerID",
			"machine: {kubelet: {extraArgs: {root-dir: /}}}":                                      "--root-dir",
			"machine: {kubelet: {extraMounts: [{source: /, destination: /, type: bind}]}}":        "mounts",
			"machine: {kubelet: {disableManifestsDirectory: true}}":                               "static pods",
			"machine: {pods: [{metadata: {name: a}, spec: {containers: [{name: a, image: b}]}}]}": "static pods",
			"machine: {nodeLabels: {pool: {$patch: delete}}}":                                     "the label pool, which a NodePatch selects on",
			"machine: {kubelet: {extraArgs: {node-labels: pool=b}}}":                              "the label pool",
		} {
			message = "NodePatch/p: a patch from the cluster may not change " + message

			_, err := n.loop.Preview(t.Context(), fromCluster("p", text))
			assert.ErrorContains(t, err, message, text)
			assert.False(t, n.expect(fromCluster("p", text), apply.Refused, 2, message).Busy)
		}
	})
}

func TestARolloutChangeNeedsASlotAndIsNotRepeated(t *testing.T) {
	inFleet(t, func(t *testing.T, n *node) {
		for text, want := range map[string]bool{maxPods(2): true, standalone("image: example.com/kubelet:v1.34.0"): true, "machine: {nodeLabels: {a: b}}": false, maxPods(100): false} {
			restarts, err := n.loop.Preview(t.Context(), fromCluster("p", text))
			require.NoError(t, err)
			assert.Equal(t, want, restarts, text)
		}

		slotless := fromCluster("p", maxPods(2))
		slotless.Rollout.MayRestart = false
		assert.True(t, n.expect(slotless, apply.Refused, 1, "a slot").Busy)

		t.Log("A change whose failure the last agent did not report is not repeated")

		bad := fromCluster("p", maxPods(dies))
		n.expect(bad, apply.RolledBack, 1, "unlucky")
		bad.Rollout.Resumed = true
		assert.False(t, n.expect(bad, apply.Refused, 1, "unlucky").Busy)

		require.NoError(t, n.supervisor.Send(t.Context(), service.Pause))
		assert.Equal(t, "it is paused", n.loop.RolloutStatus().Busy)
		assert.True(t, n.expect(bad, apply.Refused, 1, "paused").Busy)
	})
}

func TestANodePatchCannotReadTheNodeConfig(t *testing.T) {
	inFleet(t, func(_ *testing.T, n *node) {
		const reads = "op: copy, from: /machine/nodeLabels/pool, path: /machine/nodeLabels/x"

		for _, text := range []string{"[{" + reads + "}]", "\ufeff{}\r\n---\r\n- {<<: {" + reads + "}}\r\n", `[{"op": "test", "path": "/machine/nodeLabels/pool", "value": "a"}]`} {
			n.expect(fromCluster("p", text), apply.Refused, 1, "could expose the node's secrets")
		}

		n.expect(fromCluster("p", "[{op: add, path: /machine/nodeLabels/x, value: copy}]"), apply.Applied, 2, "")
	})
}

func TestALabelConflictRefusesOnlyTheLaterNodePatch(t *testing.T) {
	inFleet(t, func(_ *testing.T, n *node) {
		n.expect(fromCluster("a", "machine: {nodeLabels: {tier: gold}}"), apply.Applied, 2, "")

		selects, other := fromCluster("b", maxPods(2)), fromCluster("c", maxPods(3))
		selects.Rollout.SelectedLabels, selects.Rollout.OwnLabels, other.Rollout.SelectedLabels = []string{"tier"}, []string{"tier"}, []string{"tier"}
		n.expect(selects, apply.Refused, 2, "NodePatch/a: a patch from the cluster may not change the label tier")
		n.expect(other, apply.Applied, 3, "")
	})
}
