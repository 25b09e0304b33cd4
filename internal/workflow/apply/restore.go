package apply

import (
	"context"
	"time"

	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
)

// restore loads and publishes the history, and continues where the last agent stopped.
func (a *activator) restore(ctx context.Context) error {
	var newest store.Revision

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

	a.startRollback(ctx, r, r.Reason, rollbackResumed)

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
