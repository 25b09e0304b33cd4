package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
)

// applier takes changes through the steps of the workflow.
type applier struct {
	*parts

	activator *activator
	// pending is the postponed change, in the state Retrying.
	pending *change
	// inProgress is the change that waits for the state Probation or RollingBack to end, if any.
	inProgress *change
	// pruned is set once the kubelets that the last agent left behind have been removed.
	pruned bool
}

// start serves a new request.
func (a *applier) start(ctx context.Context, c *change) {
	if err := a.admit(c); err != nil {
		a.Logger.Warn("a change was refused: " + err.Error())
		a.activator.activateHeld(ctx, false)
		a.report.status(ctx)
		c.answer(Event{Outcome: Refused, Message: err.Error(), Busy: true}, a.store.Active())

		return
	}

	if c.readsDirectory() && !c.DryRun {
		a.dropPending(ctx)
	}

	c.progress("validate", "reading and validating the config")

	if err := buildCandidate(c, a.store, a.Supervisor.BootID()); err != nil {
		a.finish(ctx, c, Refused, err)
	} else {
		a.attempt(ctx, c)
	}
}

func (a *applier) admit(c *change) error {
	switch active, failure := a.store.Active(), a.store.History.LastFailure(); {
	case c.Cause == Confirm && failure != nil:
		return fmt.Errorf("no revision is waiting for confirmation: %w", failure)
	case c.Cause == Confirm:
		return errors.New("no revision is waiting for confirmation; `keelson history` lists the revisions")
	case a.Supervisor.Paused():
		return errors.New("the node is paused; run `keelson resume` first")
	case c.IfRevision != nil && *c.IfRevision != active.Number:
		return outdated(*c.IfRevision, active.Number)
	default:
		return nil
	}
}

// attempt takes a candidate as far as it can go now.
func (a *applier) attempt(ctx context.Context, c *change) {
	outcome := Refused

	unchanged, err := a.prepare(ctx, c)
	if unchanged {
		outcome, err = a.reapply(ctx, c)
	} else if err == nil {
		outcome, err = a.execute(ctx, c)
	}

	a.conclude(ctx, c, outcome, err)
}

// prepare pins the kubelet and runs preflight. The old kubelet keeps running meanwhile.
func (a *applier) prepare(ctx context.Context, c *change) (unchanged bool, err error) {
	if err := a.activator.checkNotPaused(); err != nil {
		return false, preflight.Retryable(err)
	}

	if err := a.checker.CheckNodePatches(ctx, &c.revision, c.protectedLabels); err != nil && len(c.revision.Changed) > 0 {
		return false, err
	}

	good, pinErr := a.store.Good(), a.pin(ctx, c)
	unchanged = pinErr == nil && good.Exists() && c.revision.Kubelet == good.Kubelet && len(c.revision.Changed) == 0

	c.checked, err = a.checker.Run(ctx, preflight.Input{
		Revision: &c.revision, Problems: c.problems, RulesOnly: pinErr != nil || unchanged, Previous: c.checked,
		Force: c.Force, Drain: c.Drain, AtStart: c.Cause == Start, GoodHeld: a.activator.held,
		Progress: func(text string) { c.progress("check", text) },
	})

	// A first config is published while it waits for its kubelet, so that its resources can be inspected.
	if err == nil && pinErr != nil && !good.Exists() && a.mayPostpone(c) {
		pinErr = cmp.Or(a.activator.publishConfig(ctx, &c.revision, config.Identity{}), pinErr)
	}

	return unchanged, cmp.Or(err, preflight.Retryable(pinErr))
}

// pin sets the revision's kubelet. Nothing is fetched for a config that is known to be invalid.
func (a *applier) pin(ctx context.Context, c *change) error {
	current := c.preferredKubelet

	if c.problems.Err() != nil {
		if plan.RunsImage(c.revision.Config) == (current.Image != "") {
			c.revision.Kubelet = current // its version is the best guess for the rules
		}

		return nil
	}

	// A staged kubelet is the operator's choice, whatever has been installed since.
	staged := !c.Stage && current != a.store.Good().Kubelet
	if c.Cause == Apply && !staged && current.Source != "" && a.Kubelets.Superseded(ctx, current) {
		current = config.Pin{}
	}

	err := a.queue.run(ctx, c.unattended() || c.isPostponed(), func(ctx context.Context) (err error) {
		c.revision.Kubelet, err = a.Kubelets.Pin(ctx, c.revision.Config, current, func(text string) { a.report.pinning(ctx, c, text) })

		return err
	})
	if err != nil && a.queue.next != nil {
		return reason.With(reason.AwaitingRollout, reconcile.Waiting("another request to finish, before fetching the kubelet"))
	}

	return err
}

// execute carries out a change that has passed preflight. It returns InProgress if a probation has started.
func (a *applier) execute(ctx context.Context, c *change) (Outcome, error) {
	canRollBack := a.activator.canRollBack(ctx)
	needsProbation := canRollBack && !c.Stage && (c.checked.Restarts || c.TryFor > 0 || c.Drain && c.checked.DisruptsPods)

	if err := a.checkPreconditions(ctx, c, canRollBack, needsProbation); err != nil {
		return Refused, err
	}

	switch {
	case c.DryRun:
		return Planned, nil
	case c.Stage:
		return Staged, a.stage(c, a.Supervisor.BootID())
	case !canRollBack:
		return a.applyFirst(ctx, c)
	case needsProbation:
		return InProgress, a.activator.startProbation(ctx, c)
	default:
		return Applied, a.activator.commitWithoutRestart(ctx, c)
	}
}

// checkPreconditions returns why a valid change cannot start now.
func (a *applier) checkPreconditions(ctx context.Context, c *change, canRollBack, needsProbation bool) error {
	switch {
	case !canRollBack && c.Cause == Rollout:
		return reason.With(reason.AwaitingRollout, errors.New("the node has no working revision to roll back to"))
	case !canRollBack && c.TryFor > 0:
		return errors.New("the node has no working revision to roll back to; leave out --try")
	case !c.DryRun:
		return a.store.Dir.Probe(c.revision.Unwritten) // startProbation checks the rest, after it has locked the node
	case needsProbation:
		return a.activator.checkCanStart(ctx, c)
	default:
		return nil
	}
}

// applyFirst applies a change on a node that has nothing to roll back to. It stays even if it does not work.
func (a *applier) applyFirst(ctx context.Context, c *change) (Outcome, error) {
	// If no pod is at risk, there may be no Node to drain.
	if c.checked.DisruptsPods {
		if err := a.activator.drain(ctx, c); err != nil {
			return Refused, err
		}
	}

	if err := a.activator.commit(ctx, c, c.revision, store.Unproven); err != nil {
		return Refused, preflight.Retryable(err)
	}

	if c.unattended() || c.isPostponed() {
		return Applied, nil
	}

	a.dropPending(ctx)
	a.report.lastErr = nil
	a.report.status(ctx)
	c.progress("try", fmt.Sprintf("revision %d is active", c.revision.Number))

	return a.awaitProof(ctx, c, Applied)
}

// reapply serves a request for what already runs. That is not a success if it has never worked.
func (a *applier) reapply(ctx context.Context, c *change) (Outcome, error) {
	if c.DryRun {
		return Unchanged, nil
	}

	// Restoring the directory also withdraws an edit that was postponed.
	if good := *a.store.Good(); len(c.revision.Unwritten) > 0 {
		good.Unwritten = c.revision.Unwritten
		if err := a.store.Commit(good); err != nil {
			return Refused, err
		}

		a.dropPending(ctx)
		c.finishWrites(a.store)
	}

	if c.unattended() || a.activator.held || a.activator.canRollBack(ctx) {
		return Unchanged, nil
	}

	return a.awaitProof(ctx, c, Unchanged)
}

func (a *applier) awaitProof(ctx context.Context, c *change, success Outcome) (Outcome, error) {
	switch err := a.activator.prove(ctx, !c.Uninterruptible, func(wait error) { c.progress("probation", wait.Error()) }); {
	case errors.Is(err, context.Canceled):
		return Pending, errors.New("another request interrupted the probation")
	case err != nil:
		return Pending, err
	default:
		return success, nil
	}
}

// runProbation is the work of the state Probation.
func (a *applier) runProbation(ctx context.Context) {
	c := a.inProgress

	if outcome, err := a.activator.runProbation(ctx, c); err == nil || ctx.Err() != nil {
		a.conclude(ctx, c, outcome, err)
	} else {
		c.progress("rollback", fmt.Sprintf("rolling back to revision %d: %v", c.revision.Base, err))
		a.activator.startRollback(ctx, c.revision, err.Error())
	}
}

// finishRollback is the work of the state RollingBack.
func (a *applier) finishRollback(ctx context.Context) {
	c, failure := a.inProgress, a.activator.awaitRollback(ctx)
	if c != nil && c.revision.Exists() {
		a.conclude(ctx, c, RolledBack, failure)

		return
	}

	// A --try revision has expired, or c has cancelled it.
	a.inProgress = nil
	a.activator.unlock()
	a.report.status(ctx)
	a.report.outcome(RolledBack, failure.Error())

	if c != nil {
		c.answer(Event{Outcome: Applied}, a.store.Active())
	}
}
