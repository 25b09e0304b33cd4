package apply_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// joined runs a test on a node whose revision 1, with maxPods 100, has joined a cluster, and whose API server has then gone away.
func joined(t *testing.T, test func(*testing.T, *node)) {
	fresh(t, func(t *testing.T, n *node) {
		n.write("config.yaml", fmt.Sprintf("machine: {kubelet: {extraConfig: {maxPods: 100}}}\ncluster: {controlPlane: {endpoint: 'https://192.0.2.1:6443'}, token: abcdef.0123456789abcdef, ca: {crt: %q}}",
			testpki.NewCA("cluster").PEM))
		n.restart()
		n.reports()
		n.Advance(20 * time.Second)
		n.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: "node", UID: "1", Stale: true, StaleReason: "it is away"}))
		n.takeCluster()
		test(t, n)
	})
}

func (n *node) apiServerIsBack(heartbeat time.Time) {
	n.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: "node", UID: "1", Ready: true, Conditions: []k8s.NodeCondition{{Type: "Ready", Status: "True", Heartbeat: heartbeat}}}))
}

func (n *node) reports() { n.apiServerIsBack(time.Now()) }

func limit(pods int) string {
	return fmt.Sprintf("machine: {kubelet: {extraConfig: {maxPods: %d}}}", pods)
}

func (n *node) warnings() string {
	return strings.Join(kit.Get[*runtime.ControllerStatus](n.Runtime, apply.Name).TypedSpec().Warnings, "\n")
}

func TestAProvisionalChangeIsKeptOnceTheKubeletReports(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		assert.Contains(t, n.expect(patch("a", limit(150)), apply.Applied, 2, "").Warnings[0], "revision 2 is provisional")
		n.Advance(5 * time.Minute)
		assert.Contains(t, n.warnings(), "revision 2 is provisional")

		n.reports()
		n.Advance(20 * time.Second)
		assert.Empty(t, n.warnings())
		assert.Equal(t, "ConfigApplied ConfigVerified", n.takeCluster())

		n.restart()
		assert.Empty(t, n.warnings())
		n.runs(2, 150)
	})
}

func TestProvisionalChangesAreRolledBackIfTheKubeletStaysSilent(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		lastHeartbeat := time.Now().Add(-time.Second)

		n.expect(patch("a", limit(150)), apply.Applied, 2, "")
		n.expect(patch("b", limit(160)), apply.Applied, 3, "")
		n.write("patches/b.yaml", limit(160)+" # edited by hand")
		n.write("patches/c.yaml", "machine: [")
		n.restart()

		n.apiServerIsBack(lastHeartbeat)
		n.Advance(70 * time.Second)
		n.runs(1, 100)
		assert.Equal(t, "active rolled-back rolled-back", n.history())
		assert.Contains(t, n.warnings(), "revision 3 was rolled back: when the API server was back, after 60 s it was still waiting for the kubelet to report")
		assert.ElementsMatch(t, []string{"config.yaml", "patches/b.yaml", "patches/c.yaml"}, slices.Collect(maps.Keys(tree(n.configDir))), "only what the agent wrote is undone")

		n.restart()
		n.runs(1, 100)
	})
}

func TestASecondOutageIsNoVerdictOnAProvisionalChange(t *testing.T) {
	joined(t, func(_ *testing.T, n *node) {
		n.expect(patch("a", limit(150)), apply.Applied, 2, "")
		n.apiServerIsBack(time.Now().Add(-time.Hour))
		n.Advance(30 * time.Second)
		n.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: "node", Stale: true}))
		n.Advance(5 * time.Minute)
		n.runs(2, 150)
	})
}

func TestAProvisionalEndpointIsRolledBackIfOnlyTheOldOneAnswers(t *testing.T) {
	joined(t, func(_ *testing.T, n *node) {
		n.expect(patch("a", "cluster: {controlPlane: {endpoint: 'https://192.0.2.2:6443'}}"), apply.Applied, 2, "")
		n.do(func() { n.unreachable = kubelet.Findings{{Message: "away"}} })
		n.Advance(5 * time.Minute)
		n.runs(2, 100)

		n.do(func() { n.unreachable = nil })
		n.Advance(70 * time.Second)
		n.runs(1, 100)
	})
}

func TestANodePatchWaitsForTheAPIServer(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		n.expect(patch("a", hostConfig("clusterPatches: true")), apply.Applied, 2, "")

		request := patch("pods", limit(150))
		request.Cause, request.Rollout.MayRestart = apply.Rollout, true
		assert.True(t, n.expect(request, apply.Refused, 2, "the API server").Busy)
	})
}

func TestAProvisionalStaticPodNeedsNoNewHeartbeat(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		last := k8s.NodeCondition{Type: "Ready", Status: "True", Heartbeat: time.Now().Add(-time.Second)}
		n.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: "node", UID: "1", Stale: true, Ready: true, Conditions: []k8s.NodeCondition{last}}))
		n.expect(patch("a", "machine: {pods: [{metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}]}"), apply.Applied, 2, "")

		n.apiServerIsBack(last.Heartbeat)
		n.Advance(70 * time.Second)
		assert.Equal(t, "ConfigApplied ConfigVerified", n.takeCluster())
	})
}

func TestAProvisionalRevisionNeverReturnsToADeadEndpoint(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		n.expect(patch("a", "cluster: {controlPlane: {endpoint: 'https://192.0.2.2:6443'}}"), apply.Applied, 2, "")
		n.do(func() { n.unreachable = kubelet.Findings{{Message: "gone"}} })
		n.breaks(nodecheck.KubeletAPI, 100)
		n.reports()
		n.Advance(70 * time.Second)
		n.runs(2, 100)
		assert.Equal(t, "ConfigApplied ConfigUnverified", n.takeCluster())
	})
}

func TestALaterChangeDoesNotExcuseAProvisionalOne(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		n.expect(patch("a", limit(150)), apply.Applied, 2, "")
		n.breaks(nodecheck.KubeletAPI, 150, 160)
		n.reports()
		events := n.submit(patch("a", limit(160)))

		n.Advance(5 * time.Second)
		n.reports()
		assert.Equal(t, apply.Applied, outcomeOf(events).Outcome)
		n.Advance(70 * time.Second)
		n.runs(1, 100)
	})
}

func TestProvisionalEditsByHandAreNotAppliedAgainUnasked(t *testing.T) {
	joined(t, func(_ *testing.T, n *node) {
		lastHeartbeat := time.Now().Add(-time.Second)

		for i, name := range []string{"a", "b"} {
			n.write("patches/"+name+".yaml", limit(150+i))
			n.expect(applyRequest(), apply.Applied, 2+i, "")
		}

		n.apiServerIsBack(lastHeartbeat)
		n.Advance(70 * time.Second)
		n.restart()
		n.runs(1, 100)
		n.status(runtime.ControllerInvalid, "these files have failed before")
	})
}

func TestAPostponedChangeDoesNotPutOffTheSecondProbation(t *testing.T) {
	joined(t, func(_ *testing.T, n *node) {
		lastHeartbeat := time.Now().Add(-time.Second)

		n.expect(patch("a", limit(150)), apply.Applied, 2, "")
		n.write("patches/b.yaml", hostConfig("runtimeEndpoint: unix:///absent"))
		n.expect(reload(), apply.Pending, 2, "containerd")

		n.apiServerIsBack(lastHeartbeat)
		n.Advance(90 * time.Second)
		n.runs(1, 100)
	})
}
