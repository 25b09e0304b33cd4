package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// startRollback records the failure, and activates the last good revision. Nothing can refuse that.
// c is the request that waits for it, or nil.
func (a *activator) startRollback(ctx context.Context, c *change, failed store.Revision, why string, t trigger) {
	if failed.Phase != store.RolledBack { // else the last agent has recorded it
		a.report.record(eventlog.Warning, eventlog.ConfigRolledBack, &failed, fmt.Sprintf("%s is rolled back to revision %d: %s", describe(&failed), a.store.Good().Number, why))
	}

	failed.Phase, failed.Reason, failed.ConfirmBy, failed.Unwritten = store.RolledBack, a.Redact(why), time.Time{}, nil
	a.failed = failed

	a.report.logError("record the rollback", a.store.RecordRollback(failed))
	a.report.revision(ctx, &failed, config.RevisionRolledBack, "")
	a.evictRejectedPods(ctx, c)

	a.rollbackBegan = time.Now()
	a.report.logError("activate the last good revision", a.activate(ctx, a.store.Good(), *failed.Before))
	a.fire(t)
}

// evictRejectedPods evicts the pods that have started since the last good revision ran, and that its kubelet
// would fail. The node stays cordoned until the rollback ends, so that their replacements go elsewhere.
func (a *activator) evictRejectedPods(ctx context.Context, c *change) {
	good, s := a.store.Good(), nodestate.Read(ctx, a.State)
	if !s.Live() || ctx.Err() != nil {
		return
	}

	pods := a.checker.RejectedBy(ctx, good)
	if len(pods) == 0 {
		return
	}

	// Only a kubelet that works can stop them. Their controllers replace them in any case.
	timeout := 5 * time.Second
	if s.Service.Healthy && s.Service.Failures == 0 {
		timeout = time.Minute * clock.SlowdownOf(ctx).Factor()
	}

	if a.uncordon == nil {
		a.uncordon = a.Cluster.Hold()
	}

	note := fmt.Sprintf("evicting the pods that revision %d would reject: %s", good.Number, nodestate.ListPods(pods))
	if c != nil {
		c.progress("drain", note)
	}

	a.report.announce(eventlog.Warning, eventlog.EvictingForRollback, &a.failed, note)
	a.report.publish(ctx, reason.With(reason.Draining, reconcile.Waiting("the rollback, which is %s", note)))
	a.report.logError("evict those pods", a.Cluster.DrainHeld(ctx, timeout, func(string) {}, pods...))
}

// finishRollback is the work of the state RollingBack.
func (r *changeRunner) finishRollback(ctx context.Context) {
	c, failure := r.inProgress, r.activator.awaitRollback(ctx)
	if c != nil && c.revision.Exists() {
		r.handleResult(ctx, c, RolledBack, failure)

		return
	}

	// A provisional revision has failed, or a --try revision has expired, or c has cancelled it.
	r.inProgress = nil
	r.activator.unlock()
	r.report.status(ctx)
	r.report.outcome(RolledBack, failure.Error())

	if c != nil {
		c.respond(Event{Outcome: Applied}, r.store.Active())
	}
}

// awaitRollback waits until the last good revision works or fails, and returns the error to report.
func (a *activator) awaitRollback(ctx context.Context) error {
	good, failure := a.store.Good(), a.failed.Failure()
	a.report.publish(ctx, reconcile.Waiting("revision %d to run again; %w", good.Number, failure))

	// A kubelet with bad settings answers healthz for a moment before it exits.
	trial := probation.Trial{Revision: good.Number, Began: a.rollbackBegan, Length: time.Second}

	_, err := trial.Run(ctx, a.State, func(error) {})
	if err != nil && ctx.Err() == nil {
		failure = fmt.Errorf("%w\nRevision %d does not work either, and the agent keeps retrying it: %w", failure, good.Number, err)
	}

	if host := nodestate.Read(ctx, a.State).HostSettings; host.State == runtime.ControllerFailed {
		failure = fmt.Errorf("%w\nNot all host settings of revision %d are in force, and the agent keeps retrying them: %s", failure, good.Number, host.Message)
	}

	a.endRollback(err == nil)

	return failure
}

// awaitResumedRollback waits for the last good revision to run, or for a request.
func (a *activator) awaitResumedRollback(ctx context.Context) {
	err := a.queue.run(ctx, true, func(ctx context.Context) error {
		return nodestate.Watch(ctx, a.State, func(s nodestate.Snapshot) (bool, time.Time) { return s.Runs(a.store.Good().Number), time.Time{} })
	})
	if err == nil {
		a.endRollback(true)
	}
}

// endRollback drops the saved identity if the last good revision runs, since the node then remembers
// the right one. Otherwise the next start resumes the rollback.
func (a *activator) endRollback(goodRuns bool) {
	if goodRuns {
		a.failed.Before = nil
		a.report.logError("record the end of the rollback", a.store.Record(a.failed))
	}

	a.failed = store.Revision{}
	a.fire(rollbackEnded)

	if a.store.Good().Phase == store.Unverified {
		a.fire(unverifiedActivated)
	}
}

// restore loads and publishes the history, and continues where the last agent stopped.
func (a *activator) restore(ctx context.Context) error {
	var newest store.Revision

	// The results come first: a ConfigPatch can be submitted as soon as there is a good revision.
	a.report.logError("read the results of the ConfigPatches", a.store.LoadPatchResults())

	if err := a.store.Load(func(r store.Revision) {
		if !newest.Exists() {
			newest = r
		}

		switch r.Phase {
		case store.Damaged:
			a.deferred = a.deferred || !a.store.Good().Exists()
			a.report.revision(ctx, &r, config.RevisionDamaged, "")
		case store.Kept, store.Unverified:
			a.report.revision(ctx, &r, config.RevisionSuperseded, "")
		default:
			a.report.revision(ctx, &r, config.RevisionRolledBack, "")
		}
	}); err != nil {
		return err
	}

	a.report.logError("read the staged change; its files count as manual edits", a.store.LoadStaged())

	good := a.store.Good()
	if good.Exists() && newest.Before != nil {
		a.resume(ctx, newest)

		return nil
	}

	if good.Phase == store.Unverified {
		a.fire(unverifiedActivated)
	}

	if !good.Exists() || a.deferred {
		return nil
	}

	return a.activate(ctx, good, config.Identity{})
}

// resume continues with a revision that was neither committed nor fully rolled back. An interrupted
// probation is rolled back, because its result is unknown.
func (a *activator) resume(ctx context.Context, r store.Revision) {
	switch {
	case r.Phase == store.Unconfirmed && r.TimeLeft() > 0:
		if r.Drained {
			a.uncordon = a.Cluster.Hold()
		}

		a.report.logError("activate the unconfirmed revision", a.publishConfig(ctx, &r, config.Identity{}))
		a.startTry(ctx, r)

		return
	case r.Phase == store.Unconfirmed:
		r.Reason = notConfirmed
	case r.Phase == store.OnProbation:
		r.Reason, r.Interrupted = "the agent or the host stopped during its probation", true
	}

	a.startRollback(ctx, nil, r, r.Reason, rollbackResumed)

	if r.Phase != store.RolledBack {
		a.report.outcome(RolledBack, r.Failure().Error())
	}
}

// activateDeferred activates the last good revision after the config directory has failed to give a newer one.
// A running kubelet is left alone unless that revision was requested, because it has not been checked
// against the pods.
func (a *activator) activateDeferred(ctx context.Context, requested bool) {
	if !a.deferred || !a.store.Good().Exists() {
		return
	}

	nodestate.Until(ctx, a.State, 10*time.Second, func(s nodestate.Snapshot) bool { return s.Service.State != "" })

	if requested || nodestate.Read(ctx, a.State).Service.PID == 0 {
		a.report.logError("activate the last readable revision", a.activate(ctx, a.store.Good(), config.Identity{}))
	}
}
