package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// conclude acts on the result of a step. An error turns any outcome but Pending and RolledBack into Refused.
func (a *applier) conclude(ctx context.Context, c *change, outcome Outcome, err error) {
	if err != nil && outcome != Pending && outcome != RolledBack {
		outcome = Refused
	}

	if outcome == InProgress {
		a.dropPending(ctx)
		a.inProgress = c

		return
	}

	a.inProgress = nil
	a.activator.unlock()

	switch {
	case err != nil && ctx.Err() != nil:
		c.answer(Event{Step: "rollback", Message: "the agent is stopping; unless the change was committed, the next start rolls it back", Busy: true}, a.store.Active())
	case outcome == Refused && preflight.IsRetryable(err) && a.mayPostpone(c):
		a.postpone(ctx, c, err)
	default:
		a.finish(ctx, c, outcome, err)
	}
}

// mayPostpone is true if no client waits for the change, or if the node has no kubelet to keep running instead.
func (a *applier) mayPostpone(c *change) bool { return c.unattended() || c.plain() && a.neverRan() }

func (a *applier) neverRan() bool {
	last, err := a.Supervisor.LastLaunch()

	return last == nil && err == nil
}

// postpone schedules another attempt.
func (a *applier) postpone(ctx context.Context, c *change, cause error) {
	// The files go to the config directory now, so that the change survives a restart of the agent.
	if len(c.revision.Unwritten) > 0 {
		if err := a.stage(c, ""); err != nil {
			a.finish(ctx, c, Refused, err)

			return
		}
	}

	maxBackoff := 10 * time.Second
	if engine.StatusOf(cause).State != runtime.ControllerFailed && !plan.RunsImage(c.revision.Config) && a.neverRan() {
		maxBackoff = 500 * time.Millisecond // such an attempt costs little more than a stat
	}

	if a.pending != c {
		a.dropPending(ctx)
	}

	c.backoff = min(max(2*c.backoff, 250*time.Millisecond), maxBackoff)
	a.pending, c.retryAt, c.revision.Unwritten = c, time.Now().Add(c.backoff), nil
	a.machine.fire(postponed)

	a.report.lastErr, a.report.warnings = cause, c.checked.Warnings
	a.report.revision(ctx, &c.revision, config.RevisionPreparing, cause.Error())
	a.activator.activateHeld(ctx, false)
	a.report.status(ctx)
	c.answer(Event{Outcome: Pending, Message: cause.Error()}, a.store.Active())
}

func (a *applier) dropPending(ctx context.Context) {
	if a.pending != nil {
		a.report.withdraw(ctx, a.pending.revision.Number)
		a.pending, a.report.lastErr = nil, nil
		a.machine.fire(retriesEnded)
	}
}

// finish brings the status and the state directory up to date, and only then answers the client.
func (a *applier) finish(ctx context.Context, c *change, outcome Outcome, err error) {
	busy := slices.Contains([]reason.Code{reason.Paused, reason.KubeletStopped, reason.AwaitingRollout}, reason.Of(err))

	// Nothing will retry the change, so the error must not read as a wait.
	if awaited := engine.Awaited(err); awaited != nil && preflight.IsRetryable(err) {
		err = reconcile.Invalid(errors.New("the change needs " + awaited.Error()))
	} else if preflight.IsRetryable(err) {
		err = reconcile.Invalid(errors.New(err.Error()))
	}

	if a.pending == c || outcome == Applied {
		a.dropPending(ctx)
	}

	a.activator.activateHeld(ctx, outcome == Unchanged && !c.DryRun)
	a.report.withdraw(ctx, c.revision.Number)
	a.report.noteResult(c, outcome, err)

	if !c.DryRun && !c.Stage {
		a.unstage(c, outcome)
	}

	a.prune(ctx, c)
	a.report.status(ctx)
	c.answer(Event{Outcome: outcome, Message: a.report.result(c, outcome, err), Busy: busy}, a.store.Active())
}

// prune removes the oldest revisions, and the pinned kubelets that nothing refers to.
func (a *applier) prune(ctx context.Context, c *change) {
	if c.revision.Config == nil {
		return
	}

	removed, err := a.store.Trim()
	a.report.logError("remove old revisions", err)

	for _, number := range removed {
		a.report.withdraw(ctx, number)
	}

	if a.pruned && len(removed) == 0 && c.revision.Kubelet == a.store.Good().Kubelet {
		return
	}

	pins := xslices.Map(a.store.History, func(r store.Revision) config.Pin { return r.Kubelet })

	if staged := a.store.Staged(); staged != nil {
		pins = append(pins, staged.Kubelet)
	}

	if a.pending != nil {
		pins = append(pins, a.pending.revision.Kubelet)
	}

	// The running kubelet may belong to a damaged revision.
	last, err := a.Supervisor.LastLaunch()
	if last != nil {
		pins = append(pins, config.Pin{Binary: last.Spec.Binary, Image: last.Spec.PinnedImage})
	}

	if err == nil {
		err = a.Kubelets.Prune(ctx, pins)
	}

	a.pruned = err == nil
	a.report.logError("remove unused kubelets", err)
}
