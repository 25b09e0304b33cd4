package probation_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func at(seconds float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(seconds * float64(time.Second)))
}

type edit func(*nodestate.Snapshot)

func reported(seconds float64, ready string) edit {
	return func(s *nodestate.Snapshot) {
		s.Node.Ready, s.Node.Conditions = ready == "True", []k8s.NodeCondition{{Type: "Ready", Status: ready, Message: "no network", Heartbeat: at(seconds)}}
	}
}

func pod(uid, phase, reason string) edit {
	return func(s *nodestate.Snapshot) {
		s.Pods = map[string]k8s.PodStatusSpec{"n/p": {UID: uid, Phase: phase, Reason: reason}}
	}
}

func pressure(s *nodestate.Snapshot) {
	s.Node.Conditions = append(s.Node.Conditions, k8s.NodeCondition{Type: "DiskPressure", Status: "True"})
}

func registeredAs(uid string) edit {
	return func(s *nodestate.Snapshot) { s.Node.UID = uid }
}

func exited(revision uint64) edit {
	return func(s *nodestate.Snapshot) {
		s.Service.LastExit = &runtime.Exit{Time: at(0.9), Failed: true, Revision: revision, Reason: "bad flag"}
	}
}

func TestEvaluate(t *testing.T) {
	for name, test := range map[string]struct {
		before, after []edit
		disrupts      bool
		// want is the result after 5, 15 and 65 seconds.
		want [3]string
	}{
		"good":               {nil, []edit{reported(0, "True")}, false, [3]string{"stay healthy for 10s", "passed", "passed"}},
		"healthy, no report": {nil, nil, false, [3]string{"report to the API", "report to the API", "failed: after 65 s it was still waiting for the kubelet to report"}},
		"an old heartbeat":   {nil, []edit{reported(-1, "True")}, false, [3]string{"report", "report", "failed"}},
		"not Ready":          {nil, []edit{reported(1, "False")}, false, [3]string{"Ready (no network)", "Ready", "failed"}},
		"never was Ready":    {[]edit{reported(-9, "False")}, []edit{reported(1, "False")}, false, [3]string{"stay", "passed", "passed"}},
		"an exit":            {nil, []edit{exited(2)}, false, [3]string{"failed: the kubelet failed: bad flag", "failed", "failed"}},
		"an earlier exit":    {nil, []edit{exited(1), reported(1, "True")}, false, [3]string{"stay", "passed", "passed"}},
		"unhealthy again":    {nil, []edit{func(s *nodestate.Snapshot) { s.Service.Healthy = false }}, false, [3]string{"healthy again", "healthy again", "healthy again"}},
		"new pressure":       {nil, []edit{reported(1, "True"), pressure}, false, [3]string{"failed: the Node now reports DiskPressure", "failed", "failed"}},
		"old pressure":       {[]edit{pressure}, []edit{reported(1, "True"), pressure}, false, [3]string{"stay", "passed", "passed"}},
		"a rejected pod":     {nil, []edit{pod("1", "Failed", "OutOfcpu")}, false, [3]string{"failed: the kubelet terminated the pod n/p (OutOfcpu)", "failed", "failed"}},
		"one that stops cleanly": {nil, []edit{func(s *nodestate.Snapshot) {
			s.Pods = map[string]k8s.PodStatusSpec{"n/p": {UID: "1", Phase: "Succeeded", RestartPolicy: "Always"}}
		}}, false, [3]string{"failed: the kubelet terminated the pod n/p (Succeeded)", "failed", "failed"}},
		"a deleted Node":             {nil, []edit{registeredAs(""), pod("1", "Failed", "NodeAffinity")}, false, [3]string{"report", "report", "failed"}},
		"one that registers again":   {nil, []edit{registeredAs("second"), reported(1, "True"), pod("1", "Failed", "NodeAffinity")}, false, [3]string{"stay", "passed", "passed"}},
		"accepted disruption":        {nil, []edit{reported(1, "True"), pod("1", "Failed", "OutOfcpu")}, true, [3]string{"stay", "passed", "passed"}},
		"a job that fails":           {nil, []edit{reported(1, "True"), pod("1", "Failed", "")}, false, [3]string{"stay", "passed", "passed"}},
		"a new pod that is rejected": {nil, []edit{reported(1, "True"), pod("2", "Failed", "OutOfcpu")}, false, [3]string{"stay", "passed", "passed"}},
	} {
		s := nodestate.Snapshot{Node: k8s.NodeStatusSpec{Nodename: "node", UID: "first"}}

		for _, change := range append([]edit{reported(-9, "True"), pod("1", "Running", "")}, test.before...) {
			change(&s)
		}

		trial := probation.Trial{Revision: 2, Began: at(0), Length: 10 * time.Second, MustReport: true, Before: s, DisruptsPods: test.disrupts}
		s.Service = runtime.ServiceSpec{State: runtime.ServiceRunning, PID: 1, Healthy: true, Revision: 1}
		assert.Equal(t, "the kubelet to start", trial.Evaluate(s, at(0.1)).Awaits)

		s.Service.PID, s.Service.Revision, s.Service.Started = 2, 2, at(0.2)
		trial.Evaluate(s, at(0.5))

		for _, change := range test.after {
			change(&s)
		}

		for i, seconds := range []float64{5, 15, 65} {
			result := trial.Evaluate(s, at(seconds))

			got := result.Awaits
			if result.Awaits == "" && result.Failure == nil {
				got = "passed"
			} else if result.Failure != nil {
				got = fmt.Sprint("failed: ", result.Failure)
			}

			assert.Contains(t, got, test.want[i], "%s, after %v s", name, seconds)
			assert.Equal(t, test.want[i][:min(6, len(test.want[i]))] == "failed", result.Failure != nil, "%s, after %v s", name, seconds)
		}
	}
}

func TestAWaitForContainerdIsReportedOnceWithItsReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := state.WrapCore(engine.NewState())
		require.NoError(t, st.Create(t.Context(), runtime.NewControllerStatus(kubelet.ControllerName, runtime.ControllerStatusSpec{Reason: string(reason.RuntimeUnavailable)})))

		var reasons []reason.Code

		trial := probation.Trial{Revision: 2, Began: time.Now()}
		_, err := trial.Run(t.Context(), st, func(wait error) { reasons = append(reasons, reason.Of(wait)) })

		require.ErrorContains(t, err, "after 60 s it was still waiting for the kubelet to start")
		assert.Equal(t, []reason.Code{reason.RuntimeUnavailable}, reasons)
	})
}

func TestTheDeadlineIsLongerOnASlowHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trial := probation.Trial{Revision: 2, Began: time.Now()}
		_, err := trial.Run(clock.WithSlowdown(t.Context(), func() int { return 10 }), state.WrapCore(engine.NewState()), func(error) {})

		require.ErrorContains(t, err, "after 600 s it was still waiting for the kubelet to start")
	})
}

func TestACheckThatKeepsTimingOutDoesNotPassAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := state.WrapCore(engine.NewState())
		require.NoError(t, st.Create(t.Context(), runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{State: runtime.ServiceRunning, PID: 2, Healthy: true, Revision: 2})))

		trial := probation.Trial{Revision: 2, Began: time.Now(), Baseline: probation.Baseline{"a": host.CheckOK}, Checks: func() ([]nodecheck.Check, error) {
			return []nodecheck.Check{{Name: "a", Grace: 10 * time.Second, Run: func(context.Context) nodecheck.Result {
				return nodecheck.Result{Status: host.CheckUnknown, Message: "no answer"}
			}}}, nil
		}}
		_, err := trial.Run(clock.WithSlowdown(t.Context(), func() int { return 10 }), st, func(error) {})

		require.EqualError(t, err, "the node check a timed out: no answer")
		assert.Equal(t, 100*time.Second, time.Since(trial.Began))
	})
}

func TestARestartForADeletedNodeGetsItsOwnDeadline(t *testing.T) {
	s := nodestate.Snapshot{Node: k8s.NodeStatusSpec{Nodename: "node", UID: "first"}}
	trial := probation.Trial{Revision: 2, Began: at(0), Length: time.Hour, MustReport: true, Before: s}

	s.Service = runtime.ServiceSpec{State: runtime.ServiceRunning, PID: 2, Healthy: true, Revision: 2, Started: at(0)}
	reported(1, "True")(&s)
	assert.True(t, trial.Evaluate(s, at(1)).Up)

	s.Node = k8s.NodeStatusSpec{Nodename: "node"}
	assert.Contains(t, trial.Evaluate(s, at(600)).Awaits, "report to the API server")

	s.Service.State, s.Service.Healthy = runtime.ServiceStopping, false
	assert.Contains(t, trial.Evaluate(s, at(601)).Awaits, "stop")

	s.Service, s.Node.UID = runtime.ServiceSpec{State: runtime.ServiceRunning, PID: 3, Healthy: true, Revision: 2, Started: at(602)}, "second"
	reported(603, "True")(&s)
	assert.Equal(t, probation.Result{Awaits: "the kubelet to stay healthy for 1h0m0s", Up: true, Due: at(603 + 3600)}, trial.Evaluate(s, at(603)))
}
