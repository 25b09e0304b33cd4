package service_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/service"
)

func TestAKubeletThatAnswersLateIsLeftAlone(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		h.do(func() { h.healthDelay = 10 * time.Second })
		a.Advance(10 * time.Minute)
		h.do(func() { h.healthDelay = 0 })
		a.Advance(time.Minute)
		a.expect(running, 1, "")

		h.do(func() { h.healthDelay, h.slowdown = 30*time.Second, 20 })

		for range 100 {
			a.Advance(time.Second)
			require.True(t, a.service().Healthy, "on a slow host, that is not late")
		}

		h.do(func() { h.healthDelay = 0 })
		a.Advance(time.Minute)
	})
}

func TestAFrozenKubeletOnASlowHostIsReportedBeforeItIsRestarted(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		h.do(func() { h.healthDelay, h.slowdown, h.activity = time.Minute, 15, service.Activity{Stopped: true} })
		a.Advance(12 * time.Second)
		assert.False(t, a.service().Healthy)
		assert.Empty(t, h.started()[0].signals)

		h.do(func() { h.healthDelay = 0 })
		a.Advance(2 * time.Minute)
	})
}

func TestAKubeletThatWasFrozenGetsItsTimeToAnswerBack(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		h.do(func() { h.healthDelay, h.slowdown, h.activity = 12*time.Second, 15, service.Activity{Stopped: true} })
		a.Advance(10 * time.Second)
		require.False(t, a.service().Healthy)

		h.do(func() { h.healthDelay = 0 })
		a.Advance(time.Minute)
		h.do(func() { h.healthDelay, h.activity = 10*time.Second, service.Activity{} })

		for range 30 {
			a.Advance(time.Second)
			require.True(t, a.service().Healthy, "on a slow host, that is not late")
		}

		h.do(func() { h.healthDelay = 0 })
		a.Advance(time.Minute)
	})
}

func TestAnUnhealthyKubeletGetsMoreTimeOnlyWhileItIsHeldBack(t *testing.T) {
	const ms = time.Millisecond

	for name, test := range map[string]struct {
		slowdown int
		// each is the kubelet's activity in each second.
		each service.Activity
		want time.Duration
	}{
		"deadlocked":            {1, service.Activity{Ran: ms, Waited: 20 * ms}, 20 * time.Second},
		"spinning":              {1, service.Activity{Ran: 990 * ms, Waited: 10 * ms, Runnable: true}, 20 * time.Second},
		"frozen on a slow host": {10, service.Activity{Stopped: true}, 20 * time.Second},
		"busy on a slow host":   {10, service.Activity{Ran: 990 * ms, Runnable: true}, 200 * time.Second},
		"waiting for a CPU":     {1, service.Activity{Ran: 100 * ms, Waited: 900 * ms, Runnable: true}, 200 * time.Second},
		"waiting for I/O":       {1, service.Activity{InIO: true}, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			started(t, func(t *testing.T, h *fakeHost, a *agent) {
				h.do(func() { h.running().frozen, h.slowdown, h.activity = true, test.slowdown, test.each })

				var waited time.Duration

				for ; len(h.started()[0].signals) == 0 && waited < time.Hour; waited += time.Second {
					a.Advance(time.Second)
					h.do(func() { h.activity.Ran += test.each.Ran; h.activity.Waited += test.each.Waited })
				}

				// The first seconds count in full, because they end with the first sample of the activity.
				assert.InEpsilon(t, test.want, waited, 0.3)
			})
		})
	}
}

func TestActivityIsReadFromTheKernel(t *testing.T) {
	if _, err := os.Stat("/proc/self/schedstat"); err != nil {
		t.Skip("the kernel has no scheduler statistics")
	}

	spin := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
	require.NoError(t, spin.Start())
	t.Cleanup(func() { _ = spin.Wait() })

	becomes := func(want func(service.Activity) bool) {
		require.Eventually(t, func() bool { return want(service.Sockets{}.Activity(spin.Process.Pid)) }, time.Minute, time.Millisecond)
	}

	becomes(func(a service.Activity) bool { return a.Runnable && a.Ran > 0 && !a.Stopped })
	require.NoError(t, spin.Process.Signal(syscall.SIGSTOP))
	becomes(func(a service.Activity) bool { return a.Stopped && !a.Runnable })
}
