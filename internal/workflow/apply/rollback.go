package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
)

// startRollback records the failure, and activates the last good revision without any checks.
func (a *activator) startRollback(ctx context.Context, failed store.Revision, why string, t trigger) {
	failed.Phase, failed.Reason, failed.ConfirmBy, failed.Unwritten = store.RolledBack, a.Redact(why), time.Time{}, nil
	a.failed, a.rollbackBegan = failed, time.Now()

	a.report.logError("record the rollback", a.store.RecordRollback(failed))
	a.report.revision(ctx, &failed, config.RevisionRolledBack, "")
	a.report.logError("activate the last good revision", a.activate(ctx, a.store.Good(), *failed.Before))
	a.fire(t)
}

// awaitRollback waits until the last good revision works or fails, and returns the error to report.
func (a *activator) awaitRollback(ctx context.Context) error {
	good, failure := a.store.Good(), a.failed.Failure()
	a.report.publish(ctx, reconcile.Waiting("revision %d to run again; %w", good.Number, failure))

	// A kubelet with bad settings answers healthz for a moment before it exits.
	trial := probation.Trial{Revision: good.Number, Began: a.rollbackBegan, Length: time.Second}

	err := trial.Run(ctx, a.State, func(error) {})
	if err != nil && ctx.Err() == nil {
		failure = fmt.Errorf("%w\nRevision %d does not work either, and the agent keeps retrying it: %w", failure, good.Number, err)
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
