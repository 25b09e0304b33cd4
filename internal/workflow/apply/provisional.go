package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// A change that passes probation while the API server is unreachable has not shown that the node still works
// in its cluster. It is committed, so that further changes stay possible, but as provisional: it gets a second
// probation when the API server is back.

// markProvisional decides, before a probation, whether the revision will need a second one. A revision that is based
// on a provisional one stays so even if it passes with the API server, because it is compared only with that one.
func (a *activator) markProvisional(c *change) {
	switch r, before := &c.revision, c.trial.Before; {
	case !c.watched:
	case !c.checked.Launch.Registers():
		r.Provisional = nil
	case r.Provisional == nil && !before.Live() && !a.store.Good().Config.Node.SkipRegistration:
		// Only the checks that need the API server count. Pods often fail for a while because of the outage itself.
		r.Provisional = &store.Provisional{Fallback: a.store.Good().Number, Before: *r.Before, Conditions: map[string]string{}, Checks: map[string]bool{
			nodecheck.NewPod: c.trial.Baseline.Passed(nodecheck.NewPod), nodecheck.KubeletAPI: c.trial.Baseline.Passed(nodecheck.KubeletAPI), nodecheck.Heartbeat: true,
		}}

		for _, condition := range before.Node.Conditions {
			r.Provisional.Conditions[condition.Type] = condition.Status
		}
	}
}

func provisionalWarning(r *store.Revision) string {
	return fmt.Sprintf("revision %d is provisional, because the API server was unreachable; when that is back, the node is checked again, and returns to revision %d if it fails",
		r.Number, r.Provisional.Fallback)
}

// errNoFallback marks a failure that a rollback would make worse.
var errNoFallback = errors.New("it stays, because the revision before it cannot be used")

// judgeProvisional is the work of the state Provisional. A request interrupts it, and it starts over afterwards.
func (a *activator) judgeProvisional(ctx context.Context) {
	good := a.store.Good()

	fallback, err := a.store.Read(good.Provisional.Fallback)
	if err == nil {
		err = fallback.Merge()
	}

	if err == nil {
		err = a.queue.run(ctx, true, func(ctx context.Context) error { return a.secondProbation(ctx, good, &fallback) })
	} else {
		err = fmt.Errorf("%w; %w", err, errNoFallback)
	}

	switch {
	case errors.Is(err, context.Canceled) || ctx.Err() != nil:
		return
	case err == nil:
		a.report.announce(eventlog.Normal, eventlog.ConfigVerified, good, fmt.Sprintf("revision %d works with the API server, and is no longer provisional", good.Number))
	case errors.Is(err, errNoFallback):
		message := fmt.Sprintf("the provisional revision %d could not be verified: %v", good.Number, err)
		a.report.announce(eventlog.Warning, eventlog.ConfigUnverified, good, message)
		a.Logger.Warn(message)
	default:
		a.rollBackProvisional(ctx, fallback, err)

		return
	}

	a.markVerified(ctx)
	a.report.status(ctx)
}

// secondProbation waits until the provisional revision can be judged, and judges it. A failure that
// is due to the host or to another outage is no verdict.
func (a *activator) secondProbation(ctx context.Context, r, fallback *store.Revision) error {
	pause := func() {
		defer clock.Untimed(ctx)()

		clock.Sleep(ctx, 2*time.Second)
	}

	for ; ctx.Err() == nil; pause() {
		if ready, _ := a.canJudge(ctx, r, fallback); !ready {
			continue
		}

		trial := a.secondTrial(ctx, r, fallback)

		_, err := trial.Run(ctx, a.State, func(error) {})
		if err == nil || ctx.Err() != nil {
			return err
		}

		if ready, fallbackConnects := a.canJudge(ctx, r, fallback); fallbackConnects {
			return err
		} else if ready {
			return fmt.Errorf("%w; %w", err, errNoFallback)
		}
	}

	return ctx.Err()
}

// secondTrial compares the Node with its conditions before the outage. It accepts any heartbeat of the running
// kubelet, because one that has not been restarted sends the next only after minutes.
func (a *activator) secondTrial(ctx context.Context, r, fallback *store.Revision) probation.Trial {
	// The network plugin's pod may be in a crash loop after the outage, whose backoff is up to five minutes.
	const canaryGrace = 6 * time.Minute

	before := nodestate.Read(ctx, a.State).WithPods(ctx, a.State)
	for i, now := range before.Node.Conditions {
		before.Node.Conditions[i] = k8s.NodeCondition{Type: now.Type, Status: cmp.Or(r.Provisional.Conditions[now.Type], now.Status)}
	}

	before.Node.Ready = before.Condition("Ready").Status == "True"

	trial := a.newTrial(r, fallback, before, false)
	trial.MustReport, trial.Baseline = true, probation.Baseline{}

	for name, passed := range r.Provisional.Checks {
		if passed {
			trial.Baseline[name] = host.CheckOK
		}
	}

	trial.EditChecks(func(checks []nodecheck.Check) []nodecheck.Check {
		if i := slices.IndexFunc(checks, nodecheck.Check.IsCanary); i >= 0 {
			checks[i].Grace = canaryGrace
		}

		return slices.DeleteFunc(checks, func(check nodecheck.Check) bool { return !trial.Baseline.Passed(check.Name) })
	})

	return trial
}

// canJudge is ready if the host can run a kubelet, and either revision can reach the API server. The agent's own
// connection speaks for the fallback too, unless the provisional revision has changed how the node connects.
func (a *activator) canJudge(ctx context.Context, r, fallback *store.Revision) (ready, fallbackConnects bool) {
	s, secrets := nodestate.Read(ctx, a.State), plan.KubeletSecrets(fallback.Config)
	sameConnection := secrets == plan.KubeletSecrets(r.Config)

	if s.Service.Paused || s.Stopped() || sameConnection && !s.Live() {
		return false, false
	}

	old, err := launch.New(a.checker.Side(ctx, fallback).Spec, secrets, nil)
	if err != nil || a.Supervisor.CheckHost(ctx, old) != nil {
		return false, false
	}

	fallbackConnects = sameConnection || len(a.HostChecker.CheckAPIServer(ctx, old, false)) == 0

	return s.Live() || fallbackConnects, fallbackConnects
}

// rollBackProvisional also undoes the changes that were made on top of the first provisional one.
func (a *activator) rollBackProvisional(ctx context.Context, fallback store.Revision, failure error) {
	failed := *a.store.Good()

	// The config directory may keep all of those changes, and must not be applied again unasked.
	failed.Before, failed.Checksum = &failed.Provisional.Before, fallback.Diff(&failed).Checksum()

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
	a.startRollback(ctx, nil, failed, "when the API server was back, "+failure.Error(), rollbackStarted)
	a.report.logError("restore the config directory", a.store.FinishWrites())
}

// judgeBeforeRetry keeps a postponed change from putting off a second probation for as long as it is
// retried. It returns false if the change is dropped, because the revision that it is based on is being rolled back.
func (r *changeRunner) judgeBeforeRetry(ctx context.Context) bool {
	if r.store.Good().Provisional == nil || r.states.suspended == resumingRollback || !nodestate.Read(ctx, r.State).Live() {
		return true
	}

	if r.dropPending(ctx); r.states.current == idle {
		r.fire(provisionalFound)
	}

	r.activator.judgeProvisional(ctx)

	return r.states.current != rollingBack
}
