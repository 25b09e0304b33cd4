package nodepatch_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/controllers/nodepatch"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const controllerName = "k8s.NodePatchController"

func startController(n *fakeNode) *kit.Runtime {
	r := kit.Start(n.t, nodepatch.Controller(n, n.client(n.name)))
	r.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: n.name}))
	r.Advance(time.Second)

	return r
}

func TestControllerWaitsForAPreparedCluster(t *testing.T) {
	runFleet(t, 0, func(t *testing.T, f *fleet) {
		f.inject = func(request) fault { return forbid }
		r := startController(f.addNode())
		kit.AssertStatus(r, controllerName, runtime.ControllerWaiting, "keelson cluster prepare")

		f.locked(func() { f.inject = nil })
		f.setPatch("one", `"paused": true`)
		r.Advance(time.Minute)
		kit.AssertStatus(r, controllerName, runtime.ControllerReady, "")
		assert.Equal(t, []string{"NodePatch/p is paused"}, kit.Get[*runtime.ControllerStatus](r, controllerName).TypedSpec().Warnings)
	})
}

func TestOptingOutFreesTheSlot(t *testing.T) {
	runFleet(t, 0, func(t *testing.T, f *fleet) {
		n := f.addNode()
		n.applyTime = time.Hour
		f.setPatch("one")

		r := startController(n)
		assert.Len(t, f.rollout().Slots, 1)

		f.injectOnce(dropRequest, func(request) bool { return true })
		f.locked(func() { n.optedOut = true })
		r.Set(runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{}))
		r.Advance(time.Second)
		assert.Empty(t, f.rollout().Slots)
		assert.Empty(t, f.configMap("node.n00").GetLabels())
		assert.Contains(t, f.data("node.n00", "report"), `"off":true`)
	})
}
