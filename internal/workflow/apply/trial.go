package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// carryOut takes a change that has passed its checks to its end.
func (c *change) carryOut(ctx context.Context) (Outcome, error) {
	fallback := c.hasFallback(ctx)
	tries := fallback && !c.Stage && (c.restarts || c.TryFor > 0 || c.Drain && c.harmful)

	if err := c.hindrance(ctx, fallback, tries); err != nil {
		return Refused, err
	}

	switch c.revision.Unwritten = c.writes; {
	case c.DryRun:
		return Planned, nil
	case c.Stage:
		if err := c.stage(c.Supervisor.BootID()); err != nil {
			return Refused, err
		}

		return Staged, nil
	case tries:
		return c.try(ctx)
	case fallback:
		return c.adopt(ctx)
	default:
		return c.begin(ctx)
	}
}

// hindrance is what stands in the way of a change that is sound.
func (c *change) hindrance(ctx context.Context, fallback, tries bool) error {
	switch {
	case !fallback && c.Cause == Rollout:
		return busy{errors.New("the node has no working revision to go back to")}
	case !fallback && c.TryFor > 0:
		return errors.New("the node has no working revision to go back to; leave out --try")
	case !c.DryRun:
		return c.dir.Probe(c.writes) // a trial looks for the rest once it has the node to itself
	case tries:
		return c.obstruction(ctx)
	default:
		return nil
	}
}

// adopt keeps a change that restarts nothing, and so needs no probation.
func (c *change) adopt(ctx context.Context) (Outcome, error) {
	if err := c.keep(ctx, c.revision, kept); err != nil {
		return Refused, obstacle{err}
	}

	// The next change is held against what the supervisor has by then.
	nodestate.Until(ctx, c.State, time.Second, func(s nodestate.Snapshot) bool {
		return s.Supervisor.Revision == c.revision.Number || s.Service.PID == 0
	})

	return Applied, nil
}

func (l *Loop) watch(ctx context.Context, trial probation.Trial, progress func(string)) error {
	var awaited string

	return probation.Await(ctx, l.State, func(s nodestate.Snapshot, now time.Time) probation.Verdict {
		if len(trial.Before.Pods) > 0 {
			s = s.WithPods(ctx, l.State)
		}

		verdict := trial.Judge(s, now)
		if verdict.Awaits != awaited && verdict.Awaits != "" {
			awaited = verdict.Awaits
			progress("waiting for " + awaited)
		}

		return verdict
	})
}

func stopped(s nodestate.Snapshot) bool { return s.Service.State == runtime.ServiceStopped }

// try runs a revision on probation.
func (c *change) try(ctx context.Context) (Outcome, error) {
	r := c.revision

	c.Supervisor.Reserve(fmt.Sprintf("revision %d is on trial; `keelson status` shows how far it is", r.Number))
	defer c.endTrial()

	if err := c.obstruction(ctx); err != nil {
		return Refused, err
	} else if err := c.drain(ctx); err != nil {
		return Refused, err
	}

	before := c.baseline(ctx)
	r.Stage, r.Before, r.Drained, r.TryFor = onProbation, c.identity(ctx), c.uncordon != nil, c.TryFor
	trial := probation.Trial{
		Revision: r.Number, Began: time.Now(), Length: r.config.Host.Probation, Before: before, Harmful: c.harmful,
		Reports: before.Connected() && c.launch.Registers(),
	}

	if err := c.record(r); err != nil {
		return Refused, obstacle{err}
	}

	c.dropPending(ctx)
	c.progress("try", fmt.Sprintf("activating revision %d", r.Number))

	err := c.activate(ctx, &r, config.Identity{})
	if err == nil && c.restarts {
		err = c.watch(ctx, trial, func(text string) {
			c.progress("probation", text)
			c.put(ctx, r.resource(config.RevisionProbation, text))
			c.publish(ctx, reconcile.Waiting("revision %d to pass its probation; it is %s", r.Number, text))
		})
	}

	if err == nil {
		return c.pass(ctx, r)
	}

	return c.fail(ctx, r, err)
}

func (c *change) obstruction(ctx context.Context) error {
	var err error

	switch {
	case c.Cause == Rollout && !c.Rollout.MayRestart:
		err = busy{reason.With(reason.AwaitingRollout, reconcile.Waiting("a slot in the rollout"))}
	case c.Supervisor.Paused() || !c.restarts:
		err = c.unpaused()
	case stopped(nodestate.Read(ctx, c.State)):
		err = busy{reason.With(reason.KubeletStopped, reconcile.Waiting("`keelson service start`: a change cannot be tried on a stopped kubelet"))}
	default:
		err = c.Supervisor.Obstructed(ctx, c.launch)
	}

	if err != nil {
		return obstacle{err}
	}

	return nil
}

func (c *change) drain(ctx context.Context) error {
	if !c.Drain || !c.restarts && !c.harmful {
		return nil
	}

	c.uncordon = c.Cluster.Hold()
	c.publish(ctx, reason.With(reason.Draining, reconcile.Waiting("the drain for revision %d", c.revision.Number)))

	if err := c.Cluster.DrainHeld(ctx, c.DrainTimeout, func(text string) { c.progress("drain", text) }); err != nil {
		return fmt.Errorf("drain the node: %w", err)
	}

	return nil
}

// baseline waits out the second of the last heartbeat, within which a new one would not show.
func (c *change) baseline(ctx context.Context) nodestate.Snapshot {
	s := nodestate.Read(ctx, c.State).WithPods(ctx, c.State)

	if wait := time.Until(s.Condition("Ready").Heartbeat.Add(time.Second)); c.restarts && wait > 0 && wait <= time.Second {
		time.Sleep(wait)
	}

	return s
}

func (c *change) pass(ctx context.Context, r revision) (Outcome, error) {
	if c.TryFor == 0 {
		c.progress("keep", fmt.Sprintf("keeping revision %d", r.Number))

		if err := c.keep(ctx, r, kept); err != nil {
			return c.fail(ctx, r, err)
		}

		return Applied, nil
	}

	r.Stage, r.ConfirmBy = unconfirmed, time.Now().Add(c.TryFor)
	if err := c.record(r); err != nil {
		return c.fail(ctx, r, err)
	}

	c.awaitConfirmation(ctx, &r)

	return Unconfirmed, nil
}

func (c *change) fail(ctx context.Context, r revision, cause error) (Outcome, error) {
	if ctx.Err() != nil {
		return Refused, cause // the next start goes back
	}

	c.progress("rollback", fmt.Sprintf("going back to revision %d: %v", r.Base, cause))

	return RolledBack, errors.New(c.goBack(ctx, r, cause.Error()))
}

// endTrial gives the node back to its operator, unless a revision still waits for them.
func (l *Loop) endTrial() {
	if active := l.active.Load(); active != nil && active.Stage == unconfirmed {
		return
	}

	if l.Supervisor.Reserve(""); l.uncordon != nil {
		l.uncordon()
		l.uncordon = nil
	}
}
