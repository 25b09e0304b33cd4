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

// handleResult acts on the result of a step. An error turns any outcome but Pending and RolledBack into Refused.
func (r *changeRunner) handleResult(ctx context.Context, c *change, outcome Outcome, err error) {
	if err != nil && outcome != Pending && outcome != RolledBack {
		outcome = Refused
	}

	if outcome == InProgress {
		r.dropPending(ctx)
		r.inProgress = c

		return
	}

	r.inProgress = nil
	r.activator.unlock()

	switch {
	case err != nil && ctx.Err() != nil:
		c.respond(Event{Step: "rollback", Message: "the agent is stopping; unless the change was committed, the next start rolls it back", Busy: true}, r.store.Active())
	case outcome == Refused && preflight.IsRetryable(err) && r.mayPostpone(c):
		r.postpone(ctx, c, err)
	default:
		r.finish(ctx, c, outcome, err)
	}
}

// mayPostpone is true if no client waits for the change, or if the node has no kubelet to keep running instead.
func (r *changeRunner) mayPostpone(c *change) bool {
	return c.unattended() || c.immediate() && r.neverRan()
}

func (r *changeRunner) neverRan() bool {
	last, err := r.Supervisor.LastLaunch()

	return last == nil && err == nil
}

// postpone schedules another attempt.
func (r *changeRunner) postpone(ctx context.Context, c *change, cause error) {
	// The files go to the config directory now, so that the change survives a restart of the agent.
	if len(c.revision.Unwritten) > 0 {
		if err := r.stage(c, ""); err != nil {
			r.finish(ctx, c, Refused, err)

			return
		}
	}

	maxBackoff := 10 * time.Second
	if engine.StatusOf(cause).State != runtime.ControllerFailed && !plan.RunsImage(c.revision.Config) && r.neverRan() {
		maxBackoff = 500 * time.Millisecond // such an attempt costs little more than a stat
	}

	if r.pending != c {
		r.dropPending(ctx)
	}

	// A start that waits for the host with the files unchanged is not a change.
	if !c.isPostponed() && len(c.revision.Changed) > 0 {
		r.report.recordRequest(c, Pending, cause.Error())
	}

	c.backoff = min(max(2*c.backoff, 250*time.Millisecond), maxBackoff)
	r.pending, c.retryAt, c.revision.Unwritten = c, time.Now().Add(c.backoff), nil
	r.fire(postponed)

	r.report.lastErr, r.report.warnings = cause, c.checked.Warnings
	r.report.revision(ctx, &c.revision, config.RevisionPreparing, cause.Error())
	r.activator.activateDeferred(ctx, false)
	r.report.status(ctx)
	c.respond(Event{Outcome: Pending, Message: cause.Error()}, r.store.Active())
}

func (r *changeRunner) dropPending(ctx context.Context) {
	if r.pending != nil {
		r.report.withdraw(ctx, r.pending.revision.Number)
		r.pending, r.report.lastErr = nil, nil
		r.fire(retriesEnded)
	}
}

// finish brings the status and the state directory up to date, and only then answers the client.
func (r *changeRunner) finish(ctx context.Context, c *change, outcome Outcome, err error) {
	busy := slices.Contains([]reason.Code{reason.Paused, reason.KubeletStopped, reason.AwaitingRollout, reason.Queued, reason.NoGoodRevision, reason.APIServerUnreachable}, reason.Of(err))

	// Neither has changed the node, so there is no result to record or announce.
	if c.Cause == Rollout && c.DryRun || errors.Is(err, errAborted) {
		r.finishQuietly(ctx, c, Event{Outcome: outcome, Busy: busy || errors.Is(err, errAborted), Effect: c.effect(err)})

		return
	}

	if c.Cause == Controller && outcome == Refused && (busy || c.blockedByHost(err)) {
		r.finishQuietly(ctx, c, Event{Outcome: outcome, Busy: true, Effect: c.effect(err)})

		return
	}

	if err = final(err); c.Cause == Controller {
		r.recordPatchResult(c, outcome, engine.StatusOf(err).Message)
	}

	if r.pending == c || outcome == Applied {
		r.dropPending(ctx)
	}

	r.activator.activateDeferred(ctx, outcome == Unchanged && !c.DryRun)
	r.report.withdraw(ctx, c.revision.Number)
	r.report.updateLastResult(c, outcome, err)

	if !c.DryRun && !c.Stage {
		r.unstage(c, outcome)
	}

	r.prune(ctx, c)
	r.report.status(ctx)
	c.respond(Event{Outcome: outcome, Message: r.report.result(c, outcome, err), Busy: busy}, r.store.Active())
}

// blockedByHost reports whether a controller's change was refused for a reason other than its text. Without a
// candidate, the text has not been read.
func (c *change) blockedByHost(err error) bool {
	return preflight.IsRetryable(err) || !c.revision.Exists()
}

// finishQuietly only removes what the change has fetched or published.
func (r *changeRunner) finishQuietly(ctx context.Context, c *change, event Event) {
	if r.pending == nil { // its Revision has the same number
		r.report.withdraw(ctx, c.revision.Number)
	}

	event.Message = event.Effect.Refusal

	r.prune(ctx, c)
	r.report.status(ctx)
	c.respond(event, r.store.Active())
}

// final rewords the error of a change that nothing will retry, so that it does not read as a wait.
func final(err error) error {
	if awaited := engine.Awaited(err); awaited != nil && preflight.IsRetryable(err) {
		return reconcile.Invalid(errors.New("the change needs " + awaited.Error()))
	} else if preflight.IsRetryable(err) {
		return reconcile.Invalid(errors.New(err.Error()))
	}

	return err
}

// prune removes the oldest revisions, and the pinned kubelets that nothing refers to.
func (r *changeRunner) prune(ctx context.Context, c *change) {
	if c.revision.Config == nil {
		return
	}

	removed, err := r.store.Trim()
	r.report.logError("remove old revisions", err)

	for _, number := range removed {
		r.report.withdraw(ctx, number)
	}

	if r.pruned && len(removed) == 0 && c.revision.Kubelet == r.store.Good().Kubelet {
		return
	}

	pins := xslices.Map(r.store.History, func(old store.Revision) config.Pin { return old.Kubelet })

	if staged := r.store.Staged(); staged != nil {
		pins = append(pins, staged.Kubelet)
	}

	if r.pending != nil {
		pins = append(pins, r.pending.revision.Kubelet)
	}

	// The running kubelet may belong to a damaged revision.
	last, err := r.Supervisor.LastLaunch()
	if last != nil {
		pins = append(pins, config.Pin{Binary: last.Spec.Binary, Image: last.Spec.PinnedImage})
	}

	if err == nil {
		err = r.Kubelets.Prune(ctx, pins)
	}

	r.pruned = err == nil
	r.report.logError("remove unused kubelets", err)
}
