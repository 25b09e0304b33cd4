package service

import (
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// recordRunning records the kubelet that has just been started or reattached to.
func (m *lifecycle) recordRunning(why eventlog.Reason, message string) {
	m.deps.Timeline.Record(eventlog.Event{
		Reason: why, Message: fmt.Sprintf("%s (pid %d)", message, m.kubelet.Info().PID), Revision: m.kubelet.revision, Boot: m.store.BootID(),
	})
}

// recordExit publishes an exit or a failed start as the last one, and adds it to the timeline.
func (m *lifecycle) recordExit(exit *runtime.Exit) {
	e := eventlog.Event{Reason: eventlog.KubeletStopped, Message: "the kubelet was stopped: " + exit.Reason, Revision: exit.Revision}
	if exit.Failed {
		e.Severity, e.Reason, e.Message = eventlog.Warning, eventlog.KubeletFailed, "the kubelet failed: "+exit.Reason
	}

	m.lastExit = exit
	m.deps.Timeline.Record(e)
}

// recordMissedExit is for an agent that finds no kubelet. If the timeline shows one as running, that has exited since.
func (m *lifecycle) recordMissedExit() {
	last := m.deps.Timeline.Last(eventlog.KubeletStarted, eventlog.KubeletReattached, eventlog.KubeletStopped, eventlog.KubeletFailed)
	if last.Reason != eventlog.KubeletStarted && last.Reason != eventlog.KubeletReattached {
		return
	}

	e := eventlog.Event{Reason: eventlog.KubeletStopped, Message: "the kubelet was stopped: the host rebooted", Revision: last.Revision}

	if last.Boot == m.store.BootID() {
		// An earlier kubelet's fatal error must not be taken for this one's.
		log := m.log.Recent(0)
		for len(log) > 0 && log[0].Time.Before(last.Time) {
			log = log[1:]
		}

		e.Severity, e.Reason = eventlog.Warning, eventlog.KubeletFailed
		e.Message = "the kubelet failed while the agent was down: " + describeExit(runner.Exit{Code: -1}, log) + lastLogged(log)
	}

	m.deps.Timeline.Record(e)
}

// lastLogged is the only hint at the time of an exit that no agent saw.
func lastLogged(log []logformat.Entry) string {
	for _, entry := range slices.Backward(log) {
		if !entry.Time.IsZero() {
			return "; its log ends at " + entry.Time.UTC().Format(time.DateTime+" MST")
		}
	}

	return ""
}

// reportRepairs warns of the recent repairs of every part of the agent, and adds the new ones to the timeline.
func (s *stateStore) reportRepairs(step *reconcile.Step, timeline *eventlog.Log) {
	repairs := append(s.repairs.Recent(), s.unrecorded...)
	if len(repairs) == 0 {
		return
	}

	step.Warn(xslices.Map(repairs, statedir.Repair.Warning)...)
	step.After(time.Minute) // to notice that one has expired

	if slices.EqualFunc(repairs, s.reported, func(a, b statedir.Repair) bool { return a.Time.Equal(b.Time) }) {
		return
	}

	recorded := timeline.All(eventlog.FileRepaired)

	for _, r := range repairs {
		if !slices.ContainsFunc(recorded, func(e eventlog.Event) bool { return e.Time.Equal(r.Time) }) {
			timeline.Record(eventlog.Event{Time: r.Time, Severity: eventlog.Warning, Reason: eventlog.FileRepaired, Message: r.Message})
		}
	}

	s.reported = repairs
}
