package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
)

// A change that passes probation while the API server is unreachable has not shown that the node still works
// in its cluster. It is committed, so that further changes stay possible, but as provisional: it gets a second
// probation when the API server is back.

// markProvisional decides, before a probation, whether the revision will need a second one.
func (a *activator) markProvisional(c *change) {
	switch r := &c.revision; {
	case !c.watched:
	case c.trial.MustReport || !c.checked.Launch.Registers():
		r.Provisional = nil
	case r.Provisional == nil && !c.trial.Before.Live() && !a.store.Good().Config.Node.SkipRegistration:
		r.Provisional = &store.Provisional{Fallback: a.store.Good().Number, Before: *r.Before, Checks: c.trial.Baseline}
		a.beforeProvisional = c.trial.Before
	}
}

func provisionalWarning(r *store.Revision) string {
	return fmt.Sprintf("revision %d is provisional, because the API server was unreachable; when that is back, the node is checked again, and returns to revision %d if it fails",
		r.Number, r.Provisional.Fallback)
}

// judgeProvisional is the work of the state Provisional. A request interrupts it, and it starts over afterwards.
func (a *activator) judgeProvisional(ctx context.Context) {
	good := a.store.Good()

	fallback, err := a.store.Read(good.Provisional.Fallback)
	if err == nil {
		err = fallback.Merge()
	}

	if err != nil {
		a.report.logError("read the revision before the provisional one, which therefore stays", err)
		a.endProvisional(ctx)

		return
	}

	err = a.queue.run(ctx, true, func(ctx context.Context) error { return a.secondProbation(ctx, good, &fallback) })

	switch {
	case errors.Is(err, context.Canceled) || ctx.Err() != nil:
	case err == nil:
		a.endProvisional(ctx)
		a.Cluster.Announce(false, "ConfigVerified", fmt.Sprintf("revision %d works with the API server, and is no longer provisional", good.Number))
	default:
		a.rollBackProvisional(ctx, fallback, err)
	}
}

func (a *activator) endProvisional(ctx context.Context) {
	a.beforeProvisional = nodestate.Snapshot{}
	a.markVerified(ctx)
	a.report.status(ctx)
}

// secondProbation waits until the provisional revision can be judged, and judges it. A failure that
// the fallback would have had too is no verdict.
func (a *activator) secondProbation(ctx context.Context, r, fallback *store.Revision) error {
	for {
		if err := a.awaitCluster(ctx, r, fallback); err != nil {
			return err
		}

		trial := a.newTrial(r, fallback, a.beforeProvisional, false)
		trial.MustReport, trial.Baseline = true, r.Provisional.Checks

		a.Supervisor.BlockCommands(fmt.Sprintf("the provisional revision %d is on probation", r.Number))
		_, err := trial.Run(ctx, a.State, func(error) {})
		a.Supervisor.BlockCommands("")

		if err == nil || a.canJudge(ctx, r, fallback) {
			return err
		}
	}
}

func (a *activator) awaitCluster(ctx context.Context, r, fallback *store.Revision) error {
	for !a.canJudge(ctx, r, fallback) {
		if !clock.Sleep(ctx, 2*time.Second) {
			break
		}
	}

	return ctx.Err()
}

// canJudge reports whether the fallback would work in the cluster now. The agent's own connection shows that,
// unless the provisional revision has changed how the node connects.
func (a *activator) canJudge(ctx context.Context, r, fallback *store.Revision) bool {
	s := nodestate.Read(ctx, a.State)
	secrets := plan.KubeletSecrets(fallback.Config)

	if s.Service.Paused || s.Stopped() || !s.Live() && secrets == plan.KubeletSecrets(r.Config) {
		return false
	}

	old, err := launch.New(a.checker.Side(ctx, fallback).Spec, secrets, nil)

	return err == nil && a.Supervisor.CheckHost(ctx, old) == nil && (s.Live() || len(a.HostChecker.CheckAPIServer(ctx, old, false)) == 0)
}

// rollBackProvisional also undoes the changes that were made on top of the first provisional one.
func (a *activator) rollBackProvisional(ctx context.Context, fallback store.Revision, failure error) {
	failed, why := *a.store.Good(), "when the API server was back, "+failure.Error()
	failed.Before, a.beforeProvisional = &failed.Provisional.Before, nodestate.Snapshot{}

	for _, r := range slices.Clone(a.store.History) {
		if r.Phase == store.Kept && r.Number > fallback.Number && r.Number < failed.Number {
			between, err := a.store.Read(r.Number)
			if err == nil {
				between.Phase, between.Reason = store.RolledBack, fmt.Sprintf("it was provisional, and revision %d failed", failed.Number)
				err = a.store.Record(between)
				a.report.revision(ctx, &between, config.RevisionRolledBack, "")
			}

			a.report.logError("record the rollback", err)
		}
	}

	a.Supervisor.BlockCommands(fmt.Sprintf("revision %d is being rolled back", failed.Number))
	a.report.logError("record the revision to roll back to", a.store.ReturnTo(fallback))
	a.startRollback(ctx, nil, failed, why, rollbackStarted)
	a.report.logError("restore the config directory", a.store.FinishWrites())
}
