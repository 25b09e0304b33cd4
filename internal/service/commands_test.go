package service_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestACancelledCommandNeverTakesEffect(t *testing.T) {
	for _, command := range []service.Command{service.Pause, service.Stop} {
		t.Run(string(command), func(t *testing.T) {
			started(t, func(t *testing.T, h *fakeHost, a *agent) {
				h.do(func() { h.healthDelay = 10 * time.Second })
				a.Advance(5500 * time.Millisecond)
				h.do(func() { h.healthDelay = 0 })

				require.ErrorIs(t, a.sendWithin(time.Second, command), context.DeadlineExceeded)
				a.BlockCommands("revision 2 is on probation")
				a.Advance(time.Minute)
				a.expect(running, 1, "")
				assert.False(t, a.Paused())
			})
		})
	}
}

func TestACommandCancelledWhileItIsExecutedReportsSuccess(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		a.send(service.Stop)
		h.do(func() { h.startDelay = 10 * time.Second })

		require.NoError(t, a.sendWithin(time.Second, service.Start))
		a.expect(running, 2, "")
	})
}

func TestCommandsReturnWhileTheSearchForAKubeletFails(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		a.stop()
		// The delay lets startAgent allow failures before the first one.
		h.do(func() { h.reattachDelay, h.reattachErr = time.Millisecond, errors.New("cannot list processes") })
		a = h.startAgent()

		a.send(service.Pause)
		assert.True(t, a.Paused())

		// The caller must not conclude that the kubelet has stopped.
		require.ErrorContains(t, a.sendWithin(time.Minute, service.Stop), "cannot list processes")

		h.do(func() { h.reattachErr = nil })
		a.run(spec(2))
		a.Advance(time.Minute)
		a.expect(running, 1, "")
		assert.True(t, a.service().Paused)
	})
}

func TestAReservationRefusesAllButStartAndResume(t *testing.T) {
	started(t, func(t *testing.T, _ *fakeHost, a *agent) {
		a.BlockCommands("revision 2 is on probation")

		for _, command := range []service.Command{service.Pause, service.Stop, service.Restart} {
			require.ErrorContains(t, a.sendWithin(time.Minute, command), "revision 2 is on probation")
		}

		a.send(service.Start)
		a.send(service.Resume)
		a.expect(running, 1, "")

		a.BlockCommands("")
		a.send(service.Stop)
		a.expect(runtime.ServiceStopped, 0, "keelson service start")
	})
}

func TestReregisterIsADeliberateRestartThatCannotBeBlocked(t *testing.T) {
	started(t, func(t *testing.T, _ *fakeHost, a *agent) {
		a.BlockCommands("revision 2 is on probation")
		a.send(service.Reregister)
		a.expect(running, 2, "")
		assert.Equal(t, "its Node was deleted", a.service().LastExit.Reason)
		assert.False(t, a.service().LastExit.Failed)
		assert.Zero(t, a.service().Failures)
	})
}

func TestReregisterRespectsAPauseAndAStop(t *testing.T) {
	started(t, func(t *testing.T, _ *fakeHost, a *agent) {
		a.send(service.Pause)
		require.ErrorContains(t, a.sendWithin(time.Minute, service.Reregister), "paused")
		a.send(service.Resume)
		a.expect(running, 1, "")

		a.send(service.Stop)
		a.send(service.Reregister)
		a.expect(runtime.ServiceStopped, 0, "keelson service start")
	})
}

func TestForgetReturnsToTheInitialState(t *testing.T) {
	started(t, func(t *testing.T, _ *fakeHost, a *agent) {
		a.send(service.Stop)
		a.Remove(spec(1))
		a.send(service.Forget)
		a.expect(runtime.ServiceWaiting, 0, "kubeletspecs/kubelet")
		assert.Nil(t, a.service().LastExit)

		last, err := a.LastLaunch()
		require.NoError(t, err)
		assert.Nil(t, last)

		a.Set(spec(1))
		a.expect(running, 2, "")
		assert.Zero(t, a.service().Restarts)
	})
}

func TestBusyCountsASlowStartButNotAnImagePull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.do(func() { h.prepareDelay, h.startDelay = time.Hour, time.Hour })
		a := h.startAgent()
		a.run(spec(1))

		for _, want := range []time.Duration{0, 30 * time.Minute, 0} {
			time.Sleep(30 * time.Minute)
			assert.Equal(t, want, a.Busy().Round(time.Minute))
			time.Sleep(30 * time.Minute)
		}
	})
}
