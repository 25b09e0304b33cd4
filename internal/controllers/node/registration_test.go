package node

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-project/keelson/internal/service"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/runtime"
)

type fakeSupervisor struct{ restarts atomic.Int32 }

func (f *fakeSupervisor) Send(_ context.Context, command service.Command) error {
	if command == service.Reregister {
		f.restarts.Add(1)
	}

	return nil
}

func (a *agent) restarts() int {
	a.Settle()

	return int(a.supervisor.restarts.Load())
}

func (a *agent) deleteNode() {
	a.onServer(func() { a.api.nodeDeleted = true; a.api.record("nodes", watch.Deleted, &a.api.node) })
}

func (a *agent) registerNode() {
	a.onServer(func() { a.api.nodeDeleted = false; a.api.record("nodes", watch.Added, &a.api.node) })
}

func TestADeletedNodeRestartsTheKubeletOnce(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.deleteNode()
		assert.Equal(t, 1, a.restarts())
		assert.Equal(t, []string{"Warning NodeDeleted: The Node was deleted, so the kubelet is restarted to register it again"}, a.events())
		kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerWaiting, "again, after it was deleted")

		a.setDown(true)
		a.setDown(false)
		a.Advance(time.Hour)
		assert.Equal(t, 1, a.restarts())
	})
}

func TestADeletionDuringAnOutageIsNoticed(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.setDown(true)
		a.deleteNode()
		a.setDown(false)
		assert.Equal(t, 1, a.restarts())
	})
}

func TestANodeThatWasNeverSeenRestartsNothing(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		a.deleteNode()
		a.certify("a")
		assert.Zero(t, a.restarts())
		kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerWaiting, "deleted while the agent was down, run `keelson service restart`")

		// A kubelet that this agent started has yet to register, and a restart would only delay that.
		a.service(runtime.ServiceSpec{Started: time.Now()})
		kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerWaiting, "the Node a; that can take minutes on a busy host")
	})
}

func TestOnlyAChangesCordonLetsADeletedNodeRegisterAgain(t *testing.T) {
	for name, c := range map[string]struct {
		cordon   func(*agent) error
		restarts int
	}{
		"kubectl": {cordon: func(a *agent) error { a.onServer(func() { a.api.node.Spec.Unschedulable = true }); return nil }},
		"keelson": {cordon: func(a *agent) error { return a.Drain(a.t.Context(), time.Minute, func(string) {}) }},
		"change":  {cordon: func(a *agent) error { a.Hold(); return a.DrainHeld(a.t.Context(), time.Minute, func(string) {}) }, restarts: 1},
	} {
		t.Run(name, func(t *testing.T) {
			runJoined(t, func(t *testing.T, a *agent) {
				require.NoError(t, c.cordon(a))
				a.deleteNode()
				assert.Equal(t, c.restarts, a.restarts())

				if c.restarts == 0 {
					kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerWaiting, "to bring it back, run `keelson service restart`")
				}
			})
		})
	}
}

func TestAPauseDelaysTheRestartUntilResume(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.service(runtime.ServiceSpec{Paused: true})
		a.deleteNode()
		assert.Zero(t, a.restarts())
		kit.AssertStatus(a.Runtime, statusControllerName, runtime.ControllerWaiting, "paused, so run `keelson service restart`")

		a.service(runtime.ServiceSpec{})
		assert.Equal(t, 1, a.restarts())
	})
}

func TestAKubeletThatStartsAfterTheDeletionIsLeftAlone(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.service(runtime.ServiceSpec{State: runtime.ServiceStopped})
		a.deleteNode()
		a.Advance(time.Second)
		a.service(runtime.ServiceSpec{Started: time.Now()})
		assert.Zero(t, a.restarts())
	})
}

func TestARenameForgetsTheDeletionOfTheOldNode(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		a.Set(specFor("b"))
		a.deleteNode()
		a.certify("b")
		assert.Zero(t, a.restarts())
	})
}

func TestRestartsForADeletedNodeAreRateLimited(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		for range reregisterBurst + 2 {
			a.registerNode()
			a.deleteNode()
		}

		assert.Equal(t, reregisterBurst, a.restarts())
		assert.Contains(t, kit.Get[*runtime.ControllerStatus](a.Runtime, "k8s.RegistrationController").TypedSpec().Warnings[0], "deleted again and again")

		a.Advance(reregisterInterval + time.Second)
		assert.Equal(t, reregisterBurst+1, a.restarts())
	})
}
