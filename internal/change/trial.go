package change

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/change/probation"
	"github.com/keelson-project/keelson/internal/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// carryOut takes a change that has passed its checks to its end.
func (c *change) carryOut(ctx context.Context) (Outcome, error) {
	if err := c.dir.Probe(c.writes); err != nil {
		return Refused, err
	}

	c.revision.Unwritten = c.writes

	switch fallback := c.hasFallback(ctx); {
	case c.Stage:
		if err := c.stage(c.Supervisor.BootID()); err != nil {
			return Refused, err
		}

		return Staged, nil
	case !fallback && c.Cause == Rollout:
		return Refused, busy{errors.New("the node has no working revision to go back to")}
	case !fallback && c.TryFor > 0:
		return Refused, errors.New("the node has no working revision to go back to; leave out --try")
	case !fallback:
		return c.begin(ctx)
	case c.restarts || c.TryFor > 0 || c.Drain && c.harmful:
		return c.try(ctx)
	default:
		return c.adopt(ctx)
	}
}

// adopt keeps a change that restarts nothing, and so needs no probation.
func (c *change) adopt(ctx context.Context) (Outcome, error) {
	if err := c.keep(ctx, c.revision, kept); err != nil {
		return Refused, obstacle{err}
	}

	// The next change is held against what the supervisor has by then.
	probation.Until(ctx, c.State, time.Second, func(s probation.Sight) bool {
		return s.Supervisor.Revision == c.revision.Number || s.Service.PID == 0
	})

	return Applied, nil
}

// begin makes a change on a node that has nothing to go back to. Whatever comes of it, it stays.
func (c *change) begin(ctx context.Context) (Outcome, error) {
	if err := c.keep(ctx, c.revision, unproven); err != nil {
		return Refused, obstacle{err}
	}

	if c.events == nil || c.unattended() {
		return Applied, nil
	}

	c.dropPending(ctx)
	c.verdict = nil
	c.report(ctx)
	c.progress("try", fmt.Sprintf("revision %d is active", c.revision.Number))

	if err := c.prove(ctx, func(text string) { c.progress("probation", text) }); errors.Is(err, context.Canceled) {
		return Pending, errors.New("another request came before its probation was over")
	} else if err != nil {
		return Pending, err
	}

	return Applied, nil
}

// hasFallback reports whether the good revision has ever worked.
func (l *Loop) hasFallback(ctx context.Context) bool {
	good := l.good.Load()
	if good != nil && good.Stage == unproven {
		s := probation.Look(ctx, l.State)
		if s.Service.Healthy && s.Service.Failures == 0 && (s.InTouch() || good.config.Node.SkipRegistration) {
			l.promote(ctx)
		}
	}

	return good != nil && l.good.Load().Stage == kept
}

// prove watches a revision that has no fallback, and notes if it works.
func (l *Loop) prove(ctx context.Context, progress func(string)) (err error) {
	good := l.good.Load()
	trial := probation.Trial{Revision: good.Number, Began: time.Now(), Length: good.config.Host.Probation, Reports: !good.config.Node.SkipRegistration}

	l.interruptible(ctx, func(ctx context.Context) { err = l.watch(ctx, trial, progress) })

	if err == nil {
		l.promote(ctx)
	}

	return err
}

// promote holds in memory even if it cannot be stored: the next start would only watch again.
func (l *Loop) promote(ctx context.Context) {
	proven := *l.good.Load()
	proven.Stage = kept

	l.logged("record that the revision works", l.record(proven))
	l.good.Store(&proven)
	l.active.Store(&proven)
	l.put(ctx, proven.resource(config.RevisionActive, ""))
}

func (l *Loop) watch(ctx context.Context, trial probation.Trial, progress func(string)) error {
	var awaited string

	return probation.Await(ctx, l.State, func(s probation.Sight, now time.Time) probation.Verdict {
		verdict := trial.Judge(s, now)
		if verdict.Awaits != awaited && verdict.Awaits != "" {
			awaited = verdict.Awaits
			progress("waiting for " + awaited)
		}

		return verdict
	})
}

func stopped(s probation.Sight) bool { return s.Service.State == runtime.ServiceStopped }

// try runs a revision on probation.
func (c *change) try(ctx context.Context) (Outcome, error) {
	r := c.revision

	c.Supervisor.Reserve(fmt.Sprintf("revision %d is on trial; `keelson status` shows how far it is", r.Number))
	defer c.endTrial()

	if err := c.obstruction(ctx); err != nil {
		return Refused, obstacle{err}
	} else if err := c.drain(ctx); err != nil {
		return Refused, err
	}

	before := c.baseline(ctx)
	r.Stage, r.Before, r.Drained, r.TryFor = onProbation, c.identity(ctx), c.uncordon != nil, c.TryFor
	trial := probation.Trial{
		Revision: r.Number, Began: time.Now(), Length: r.config.Host.Probation, Before: before, Harmful: c.harmful,
		Reports: before.InTouch() && c.launch.Registers(),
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
	switch {
	case c.Supervisor.Paused() || !c.restarts:
		return c.unpaused()
	case c.Cause == Rollout && !c.Rollout.MayRestart:
		return busy{reconcile.Waiting("a slot in the rollout")}
	case stopped(probation.Look(ctx, c.State)):
		return busy{reconcile.Waiting("`keelson service start`: a change cannot be tried on a stopped kubelet")}
	default:
		return c.Supervisor.Obstructed(ctx, c.launch)
	}
}

func (c *change) drain(ctx context.Context) error {
	if !c.Drain || !c.restarts && !c.harmful {
		return nil
	}

	c.uncordon = c.Cluster.Hold()
	c.publish(ctx, reconcile.Waiting("the drain for revision %d", c.revision.Number))

	if err := c.Cluster.DrainHeld(ctx, c.DrainTimeout, func(text string) { c.progress("drain", text) }); err != nil {
		return fmt.Errorf("drain the node: %w", err)
	}

	return nil
}

// baseline waits out the second of the last heartbeat, within which a new one would not show.
func (c *change) baseline(ctx context.Context) probation.Sight {
	s := probation.Look(ctx, c.State)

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
