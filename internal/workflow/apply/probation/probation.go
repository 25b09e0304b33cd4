// Package probation tells a good change from a bad one.
//
// The obvious signals lie. A kubelet answers healthz and renews its Lease before it makes the checks
// that it dies of, one that cannot reach its cluster answers for good, and the Node stays Ready for
// most of a minute. Only a new heartbeat in the Ready condition shows a kubelet that does its job.
package probation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Deadline bounds the wait for health and for the Node. Kubelet 1.25 is NotReady for 10 s after each start.
const Deadline = time.Minute

// Trial is one revision's probation.
type Trial struct {
	Revision uint64
	Began    time.Time
	// Length is how long the kubelet has to stay healthy.
	Length time.Duration
	// Reports is set if the kubelet has to be seen to reach the API server.
	Reports bool
	// Before is the node before the change. What was wrong with it then is not held against the change.
	Before nodestate.Snapshot
	// Harmful is set if the operator has accepted harm to pods.
	Harmful bool

	pid          int
	healthySince time.Time
}

// Verdict is a pass, a failure, or what a trial waits for.
type Verdict struct {
	Passed  bool
	Failure error
	// Awaits follows "waiting for".
	Awaits string
	// Due is when time alone would change the verdict.
	Due time.Time
}

// Judge has to be shown each change of the node.
func (t *Trial) Judge(s nodestate.Snapshot, now time.Time) Verdict {
	if err := cmp.Or(t.kubeletFailure(s), t.harm(s)); err != nil {
		return Verdict{Failure: err}
	}

	if s.Service.Revision != t.Revision || !s.Service.Healthy {
		t.pid = 0
	} else if t.pid != s.Service.PID {
		t.pid, t.healthySince = s.Service.PID, now
	}

	deadline, end := t.Began.Add(Deadline), t.healthySince.Add(t.Length)

	switch awaits := t.awaits(s); {
	case awaits != "" && now.Before(deadline):
		return Verdict{Awaits: awaits, Due: deadline}
	case awaits != "":
		return Verdict{Failure: fmt.Errorf("after %.0f s it was still waiting for %s", now.Sub(t.Began).Seconds(), awaits)}
	case now.Before(end):
		return Verdict{Awaits: fmt.Sprintf("the kubelet to stay healthy for %s", t.Length), Due: end}
	default:
		return Verdict{Passed: true}
	}
}

func (t *Trial) kubeletFailure(s nodestate.Snapshot) error {
	service, exit := s.Service, s.Service.LastExit
	running := service.State == runtime.ServiceRunning

	switch {
	case exit != nil && exit.Failed && exit.Revision == t.Revision && !exit.Time.Before(t.Began):
		return errors.New("the kubelet failed: " + exit.Reason)
	case running && service.PID == t.pid && !service.Healthy:
		return errors.New(cmp.Or(service.Reason, "the kubelet is unhealthy"))
	case s.Spec.Revision == t.Revision && s.Spec.State == runtime.ControllerInvalid:
		return errors.New(s.Spec.Message)
	case s.Supervisor.Revision == t.Revision && s.Supervisor.State == runtime.ControllerFailed && running && service.Revision != t.Revision:
		return errors.New("the kubelet could not be replaced: " + s.Supervisor.Message)
	default:
		return nil
	}
}

func (t *Trial) harm(s nodestate.Snapshot) error {
	if t.Harmful || t.pid == 0 || !t.Before.Connected() {
		return nil
	}

	for _, kind := range []string{"MemoryPressure", "DiskPressure", "PIDPressure"} {
		if now := s.Condition(kind); now.Status == "True" && t.Before.Condition(kind).Status != "True" {
			return fmt.Errorf("the Node has come under %s: %s", kind, now.Message)
		}
	}

	for _, name := range slices.Sorted(maps.Keys(s.Pods)) {
		if before, now := t.Before.Pods[name], s.Pods[name]; before.UID == now.UID && !nodestate.Ended(before) && killed(now) {
			return fmt.Errorf("the kubelet has ended the pod %s (%s): %s", name, cmp.Or(now.Reason, now.Phase), cmp.Or(now.Message, "its Events say why"))
		}
	}

	return nil
}

// killed tells a pod that the kubelet has ended from one that has run to its end, or was deleted.
// A rejected pod whose containers stop cleanly shows as Succeeded, and with no reason.
func killed(pod k8s.PodStatusSpec) bool {
	if !nodestate.Ended(pod) || pod.Terminating || pod.Reason == "DeadlineExceeded" {
		return false
	}

	return pod.Reason != "" || pod.RestartPolicy == "Always" && !pod.Mirror
}

func (t *Trial) awaits(s nodestate.Snapshot) string {
	cause := func(text string) string {
		if text = strings.TrimPrefix(text, "waiting for "); text != "" {
			return " (" + text + ")"
		}

		return ""
	}

	switch ready := s.Condition("Ready"); {
	case s.Service.State == runtime.ServiceStopping:
		return "the last kubelet to stop"
	case s.Service.Revision != t.Revision:
		return "the kubelet to start" + cause(s.Service.Reason)
	case !s.Service.Healthy:
		return "the kubelet to become healthy"
	case !t.Reports:
		return ""
	case !t.hasReported(s, ready):
		return "the kubelet to report to the API server" + cause(cmp.Or(s.Service.Reason, s.Node.StaleReason))
	case t.Before.Node.Ready && !s.Node.Ready:
		return "the Node to be Ready" + cause(ready.Message)
	default:
		return ""
	}
}

// hasReported allows for a heartbeat's being to the second, and by this host's own clock.
func (t *Trial) hasReported(s nodestate.Snapshot, ready k8s.NodeCondition) bool {
	moved := s.Node.UID != t.Before.Node.UID || !ready.Heartbeat.Equal(t.Before.Condition("Ready").Heartbeat)

	return moved && !ready.Heartbeat.Before(s.Service.Started.Truncate(time.Second))
}

// Await calls judge with each snapshot of the node, until that passes or fails it, or ctx ends.
func Await(ctx context.Context, st state.State, judge func(nodestate.Snapshot, time.Time) Verdict) error {
	var verdict Verdict

	err := nodestate.Watch(ctx, st, func(s nodestate.Snapshot) (bool, time.Time) {
		verdict = judge(s, time.Now())

		return verdict.Passed || verdict.Failure != nil, verdict.Due
	})

	return cmp.Or(err, verdict.Failure)
}
