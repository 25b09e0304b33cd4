package health

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/daemon/diagnosis"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources/runtime"
)

const supervisor = "runtime.KubeletController"

func status(name string, state runtime.ControllerState, reason string) *runtime.ControllerStatus {
	return runtime.NewControllerStatus(name, runtime.ControllerStatusSpec{State: state, Reason: reason, Message: "because of " + reason})
}

func factsOf(kubeletHealthy bool, controllers ...*runtime.ControllerStatus) diagnosis.Facts {
	return diagnosis.Facts{Kubelet: runtime.ServiceSpec{Healthy: kubeletHealthy}, Controllers: controllers}
}

func TestAChangeThatWaitsIsNoCause(t *testing.T) {
	drifted := factsOf(true)
	drifted.Drift = "the files differ"

	confirm, crash := status(apply.Name, runtime.ControllerWaiting, "AwaitingConfirm"), status(supervisor, runtime.ControllerFailed, "Crash")

	for name, c := range map[string]struct {
		facts diagnosis.Facts
		want  string
	}{
		"nothing":               {factsOf(true), "Healthy"},
		"a confirm":             {factsOf(true, confirm), "Healthy"},
		"a pause":               {factsOf(true, status(apply.Name, runtime.ControllerWaiting, "Paused")), "Healthy"},
		"drift":                 {drifted, "Healthy"},
		"a crash behind a wait": {factsOf(false, confirm, crash), "Crash"},
		"no config":             {factsOf(false, status(apply.Name, runtime.ControllerWaiting, "")), "ChangePending"},
		"an invalid config":     {factsOf(true, status(apply.Name, runtime.ControllerInvalid, "")), "ConfigInvalid"},
		"no status yet":         {factsOf(false), "KubeletStarting"},
	} {
		assert.Equal(t, c.want, of(c.facts).Reason, name)
	}
}

func TestDebouncing(t *testing.T) {
	seconds := strings.Repeat

	// Each letter is one second's reason, and a dot is health. A report is REASON@SECOND(SINCE).
	for name, c := range map[string]struct {
		observed, want string
		slowdown       int
	}{
		"a start":                     {"aaa......", ".@8(3)", 1},
		"many restarts":               {"......" + seconds("aaaaaaaa......", 20), ".@5(0)", 1},
		"a fault and its end":         {"......" + seconds("a", 20) + "......", ".@5(0) a@21(6) .@31(26)", 1},
		"a crash loop":                {"......" + seconds("aaaaa..", 20), ".@5(0) a@27(6)", 1},
		"a loop through two causes":   {seconds("aaab", 30), "a@20(0)", 1},
		"another cause":               {seconds("a", 20) + seconds("b", 20), "a@15(0) b@35(0)", 1},
		"a short cause on recovery":   {seconds("a", 20) + "bbb......", "a@15(0) .@28(23)", 1},
		"a restart of a slow kubelet": {"......" + seconds("a", 40) + "......", ".@5(0)", 3},
		"a fault of a slow host":      {seconds("a", 50), "a@45(0)", 3},
	} {
		var (
			d       debouncer
			reports []string
		)

		for i, letter := range c.observed {
			if d.observe(Health{Reason: strings.Replace(string(letter), ".", healthy, 1)}, time.Unix(int64(i), 0), func() int { return c.slowdown }) {
				reports = append(reports, fmt.Sprintf("%s@%d(%d)", strings.Replace(d.reported.Reason, healthy, ".", 1), i, d.reported.Since.Unix()))
			}
		}

		assert.Equal(t, c.want, strings.Join(reports, " "), name)
	}
}

func TestMonitor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mutex     sync.Mutex
			facts     = factsOf(true)
			diagnoses int
			condition nodeclient.Condition
			timeline  []string
		)

		// The test holds the mutex except while time passes.
		locked := func(act func()) { mutex.Lock(); act(); mutex.Unlock() }
		pass := func(d time.Duration) { mutex.Unlock(); <-time.After(d); synctest.Wait(); mutex.Lock() }

		m := &Monitor{
			State: state.WrapCore(engine.NewState()),
			Facts: func(context.Context) (now diagnosis.Facts, _ error) {
				locked(func() { now, diagnoses = facts, diagnoses+1 })

				return now, nil
			},
			SetCondition: func(c nodeclient.Condition) { locked(func() { condition = c }) },
			Record: func(e eventlog.Event) {
				locked(func() { timeline = append(timeline, string(e.Reason)+" "+e.Message) })
			},
		}

		mutex.Lock()
		defer mutex.Unlock()

		go func() { assert.NoError(t, m.Run(t.Context())) }()

		pass(time.Second)
		assert.True(t, m.Health().Healthy(), "the metric does not wait for the first report")
		assert.Zero(t, condition)
		pass(recoveryThreshold)
		assert.True(t, condition.Healthy)

		diagnoses = 0

		pass(10 * time.Minute)
		assert.Equal(t, 10, diagnoses, "while idle")

		facts, diagnoses = factsOf(false, status(supervisor, runtime.ControllerFailed, "Crash")), 0

		for i := range 1000 { // more than the state's history holds
			require.NoError(t, m.State.Create(t.Context(), status(fmt.Sprint(i), runtime.ControllerReady, "")))
		}

		pass(minInterval)
		assert.Equal(t, 1, diagnoses, "for a burst of updates")
		assert.True(t, m.Health().Healthy())

		failed := time.Now()

		pass(failureThreshold)
		assert.Equal(t, nodeclient.Condition{Reason: "Crash", Message: "because of Crash", Since: failed}, condition)
		assert.Equal(t, "Crash", m.Health().Reason)

		facts = factsOf(true) // without an event

		pass(resyncInterval)
		assert.Zero(t, condition, "a cause that has ended is not written")
		pass(recoveryThreshold)
		assert.True(t, condition.Healthy)
		assert.Equal(t, []string{"NodeHealthy the node is healthy", "NodeUnhealthy Crash: because of Crash", "NodeHealthy the node is healthy"}, timeline)
	})
}
