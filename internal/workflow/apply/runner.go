package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
)

// changeRunner takes changes through the steps of the workflow.
type changeRunner struct {
	*shared

	activator *activator
	// pending is the postponed change, in the state Retrying.
	pending *change
	// inProgress is the change that waits for the state Probation or RollingBack to end, if any.
	inProgress *change
	// pruned is set once the kubelets that the last agent left behind have been removed.
	pruned bool
}

func (r *changeRunner) start(ctx context.Context, c *change) {
	if busy := r.busyFor(c); busy != "" {
		c.respond(Event{Outcome: Refused, Message: cannotTryYet + busy, Busy: true}, r.store.Active())

		return
	}

	if err := r.admit(c); err != nil {
		r.Logger.Warn("a change was refused: " + err.Error())
		r.report.recordRequest(c, Refused, err.Error())
		r.activator.activateDeferred(ctx, false)
		r.report.status(ctx)
		c.respond(Event{Outcome: Refused, Message: err.Error(), Busy: true}, r.store.Active())

		return
	}

	if c.readsDirectory() && !c.DryRun {
		r.dropPending(ctx)
	}

	c.progress("validate", "reading and validating the config")

	if err := buildCandidate(c, r.store, r.Supervisor.BootID()); err != nil {
		r.finish(ctx, c, Refused, err)
	} else {
		r.attempt(ctx, c)
	}
}

func (r *changeRunner) admit(c *change) error {
	switch active, failure := r.store.Active(), r.store.History.LastFailure(); {
	case c.Cause == Confirm && failure != nil:
		return fmt.Errorf("no revision is waiting for confirmation: %w", failure)
	case c.Cause == Confirm:
		return errors.New("no revision is waiting for confirmation; `keelson history` lists the revisions")
	case r.Supervisor.Paused():
		return errors.New("the node is paused; run `keelson resume` first")
	case c.IfRevision != nil && *c.IfRevision != active.Number:
		return outdated(*c.IfRevision, active.Number)
	default:
		return nil
	}
}

// attempt takes a candidate as far as it can go now.
func (r *changeRunner) attempt(ctx context.Context, c *change) {
	outcome := Refused

	abortable, cancel := c.Rollout.abortable(ctx)
	defer cancel()

	unchanged, err := r.prepare(abortable, c)

	switch {
	case c.Rollout.aborted():
		err = errAborted
	case unchanged:
		outcome, err = r.reapply(ctx, c)
	case err == nil:
		outcome, err = r.execute(ctx, c)
	}

	r.handleResult(ctx, c, outcome, err)
}

// retry is the work of the state Retrying.
func (r *changeRunner) retry(ctx context.Context) {
	if c := r.pending; r.queue.wait(ctx, time.After(time.Until(c.retryAt))) && r.judgeBeforeRetry(ctx) {
		r.attempt(ctx, c)
	}
}

// prepare pins the kubelet and runs preflight. The old kubelet keeps running meanwhile.
func (r *changeRunner) prepare(ctx context.Context, c *change) (unchanged bool, err error) {
	if err := r.activator.checkNotPaused(); err != nil {
		return false, preflight.Retryable(err)
	}

	if err := r.checker.CheckNodePatches(ctx, &c.revision, c.protectedLabels); err != nil && len(c.revision.Changed) > 0 {
		return false, err
	}

	good, pinErr := r.store.Good(), r.pin(ctx, c)
	unchanged = pinErr == nil && good.Exists() && c.revision.Kubelet == good.Kubelet && len(c.revision.Changed) == 0

	// Kubernetes supports a change of the kubelet's minor version only on a drained node.
	if c.Cause == Rollout && launch.MinorVersion(c.revision.Kubelet.Version) != launch.MinorVersion(good.Kubelet.Version) {
		c.Drain = true
	}

	c.checked, err = r.checker.Run(ctx, preflight.Input{
		Revision: &c.revision, Problems: c.problems, RulesOnly: pinErr != nil || unchanged, Previous: c.checked,
		Force: c.Force, Drain: c.Drain, Rollout: c.Cause == Rollout, AtStart: c.Cause == Start, ActivationDeferred: r.activator.deferred,
		Progress: func(text string) { c.progress("check", text) },
	})

	// A first config is published while it waits for its kubelet, so that its resources can be inspected.
	if err == nil && pinErr != nil && !good.Exists() && r.mayPostpone(c) {
		pinErr = cmp.Or(r.activator.publishConfig(ctx, &c.revision, config.Identity{}), pinErr)
	}

	return unchanged, cmp.Or(err, preflight.Retryable(pinErr))
}

// execute carries out a change that has passed preflight. It returns InProgress if a probation has started.
func (r *changeRunner) execute(ctx context.Context, c *change) (Outcome, error) {
	canRollBack := r.activator.canRollBack(ctx)
	needsProbation := canRollBack && !c.Stage && (c.checked.Restarts || c.checked.ChangesStaticPods || c.checked.ChangesHost || c.TryFor > 0 || c.Drain && c.checked.DisruptsPods)

	if err := r.checkPreconditions(ctx, c, canRollBack, needsProbation); err != nil {
		return Refused, err
	}

	switch {
	case c.DryRun:
		return Planned, nil
	case c.Stage:
		return Staged, r.stage(c, r.Supervisor.BootID())
	case !canRollBack:
		return r.applyFirst(ctx, c)
	case needsProbation:
		return InProgress, r.activator.startProbation(ctx, c)
	default:
		return Applied, r.activator.commitWithoutRestart(ctx, c)
	}
}

// checkPreconditions returns why a valid change cannot start now.
func (r *changeRunner) checkPreconditions(ctx context.Context, c *change, canRollBack, needsProbation bool) error {
	switch {
	case !canRollBack && c.automatic():
		return reason.With(reason.NoGoodRevision, errors.New("the node has no working revision to roll back to"))
	case !canRollBack && c.TryFor > 0:
		return errors.New("the node has no working revision to roll back to; leave out --try")
	case !c.DryRun:
		return r.store.Dir.Probe(c.revision.Unwritten) // startProbation checks the rest, after it has locked the node
	case needsProbation:
		return r.activator.checkCanStart(ctx, c)
	default:
		return nil
	}
}

// applyFirst applies a change on a node that has nothing to roll back to. It stays even if it does not work.
func (r *changeRunner) applyFirst(ctx context.Context, c *change) (Outcome, error) {
	// If no pod is at risk, there may be no Node to drain.
	if c.checked.DisruptsPods {
		if err := r.activator.drain(ctx, c); err != nil {
			return Refused, err
		}
	}

	if err := r.activator.commit(ctx, c, c.revision, store.Unverified); err != nil {
		return Refused, preflight.Retryable(err)
	}

	if c.unattended() || c.isPostponed() {
		return Applied, nil
	}

	r.dropPending(ctx)
	r.report.lastErr = nil
	r.report.status(ctx)
	c.progress("try", fmt.Sprintf("revision %d is active", c.revision.Number))

	return r.awaitVerification(ctx, c, Applied)
}

// reapply serves a request for what already runs. That is not a success if it has never worked.
func (r *changeRunner) reapply(ctx context.Context, c *change) (Outcome, error) {
	if c.DryRun {
		return Unchanged, nil
	}

	// Restoring the directory also withdraws an edit that was postponed.
	if good := *r.store.Good(); len(c.revision.Unwritten) > 0 {
		good.Unwritten = c.revision.Unwritten
		if err := r.store.Commit(good); err != nil {
			return Refused, err
		}

		r.dropPending(ctx)
		c.finishWrites(r.store)
	}

	if c.unattended() || r.activator.deferred || r.activator.canRollBack(ctx) {
		return Unchanged, nil
	}

	return r.awaitVerification(ctx, c, Unchanged)
}

var errInterrupted = errors.New("another request interrupted the probation")

func (r *changeRunner) awaitVerification(ctx context.Context, c *change, success Outcome) (Outcome, error) {
	switch err := r.activator.verify(ctx, !c.Uninterruptible, func(wait error) { c.progress("probation", wait.Error()) }); {
	case errors.Is(err, context.Canceled):
		return Pending, errInterrupted
	case err != nil:
		return Pending, err
	default:
		return success, nil
	}
}

// runProbation is the work of the state Probation.
func (r *changeRunner) runProbation(ctx context.Context) {
	c := r.inProgress

	if outcome, err := r.activator.runProbation(ctx, c); err == nil || ctx.Err() != nil {
		r.handleResult(ctx, c, outcome, err)
	} else {
		c.progress("rollback", fmt.Sprintf("rolling back to revision %d: %v", c.revision.Base, err))
		r.activator.startRollback(ctx, c, c.revision, err.Error(), rollbackStarted)
	}
}

const notConfirmed = "it was not confirmed in time"

func confirmHint(number uint64) string {
	return fmt.Sprintf("revision %d is waiting for confirmation; run `keelson confirm` to keep it, or `keelson rollback` to undo it", number)
}

// confirmOrCancel serves a request in the state AwaitingConfirm. It refuses all other changes,
// because none can be based on a revision that may still be rolled back.
func (r *changeRunner) confirmOrCancel(ctx context.Context, c *change) {
	tried := *r.store.Active()
	event := Event{Outcome: Refused, Message: confirmHint(tried.Number), Busy: true}

	switch {
	case c.IfRevision != nil && *c.IfRevision != tried.Number:
		event.Message = outdated(*c.IfRevision, tried.Number).Error()
	case c.Cause == Confirm && !nodestate.Read(ctx, r.State).Service.Healthy:
		event.Message = "the kubelet is not healthy; check `keelson status` and confirm when it is, or run `keelson rollback`"
	case c.Cause == Confirm:
		if err := r.activator.commit(ctx, c, tried, store.Kept); err != nil {
			event.Message = err.Error()
		} else {
			event = Event{Outcome: Applied}

			r.activator.unlock()
			r.report.outcome(Applied, "")
		}
	case c.Cause == Rollback && c.immediate() && (c.Target == 0 || c.Target == tried.Base):
		r.inProgress = c
		c.progress("rollback", fmt.Sprintf("rolling back to revision %d", tried.Base))
		r.activator.startRollback(ctx, c, tried, cancelledBy(c.Author), rollbackStarted)

		return
	case c.Cause == Reload:
		r.Logger.Warn("skipped a reload of the config directory: " + event.Message)
	}

	r.report.recordRequest(c, event.Outcome, event.Message)
	r.report.status(ctx)
	c.respond(event, r.store.Active())
}

// serve starts on a new request.
func (r *changeRunner) serve(ctx context.Context, c *change) {
	switch {
	case ctx.Err() != nil:
		c.respond(Event{Step: "queue", Message: "the agent is stopping, and did not start this request", Busy: true}, r.store.Active())
	case c.cancelledProbation && r.store.Active().Number == c.Target:
		c.respond(Event{Outcome: Applied}, r.store.Active())
	case r.states.current == awaitingConfirm:
		r.confirmOrCancel(ctx, c)
	default:
		r.start(ctx, c)
	}
}

// serveNext puts a request of the agent's own ahead of all others.
func (r *changeRunner) serveNext(cause Cause) {
	r.queue.next = func(ctx context.Context) { r.serve(ctx, newChange(Request{Cause: cause}, r.store)) }
}
