package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
)

// restore publishes the history, and carries on where the last agent stopped.
func (l *Loop) restore(ctx context.Context) error {
	numbers, err := l.store.numbers()
	if err != nil {
		return fmt.Errorf("list the revisions: %w", err)
	}

	s, err := l.readStaged()
	l.logged("read which files are staged; they count as edited by hand", err)
	l.staged.Store(s)
	l.since = time.Now()

	var unfinished *revision

	for _, number := range slices.Backward(numbers) {
		if r := l.recall(ctx, number); r.Before != nil && number == numbers[len(numbers)-1] {
			unfinished = &r
		}
	}

	switch good := l.good.Load(); {
	case good == nil:
	case unfinished != nil:
		l.resume(ctx, unfinished)
	case l.heldBack:
		// What runs is a newer revision than this, and most likely the directory still holds it.
		l.active.Store(good)
	default:
		return l.activate(ctx, good, config.Identity{})
	}

	return nil
}

// recall reads revisions newest first, so the first that was kept is the good one.
func (l *Loop) recall(ctx context.Context, number uint64) revision {
	r, err := l.read(number)
	if err == nil && l.good.Load() == nil && r.Stage != rolledBack {
		err = r.merge()
	}

	state := config.RevisionSuperseded

	switch {
	case err != nil:
		r = revision{Number: number, Stage: damaged, Reason: err.Error(), Kubelet: r.Kubelet}
		state, l.heldBack = config.RevisionDamaged, l.heldBack || l.good.Load() == nil
	case r.Stage == kept || r.Stage == unproven:
		l.good.CompareAndSwap(nil, new(r))
	default:
		state = config.RevisionRolledBack
	}

	l.remember(r)
	l.put(ctx, r.resource(state, ""))

	return r
}

// resume takes up a trial. Only one that has passed its probation goes on: no one saw the rest of another.
func (l *Loop) resume(ctx context.Context, r *revision) {
	if r.Stage == unconfirmed && r.timeLeft() > 0 {
		if r.Drained {
			l.uncordon = l.Cluster.Hold()
		}

		l.logged("activate the revision that is being tried", l.handOver(ctx, r, config.Identity{}))
		l.awaitConfirmation(ctx, r)

		return
	}

	if r.Stage != rolledBack {
		r.CutShort = r.Stage == onProbation
		r.Reason = map[bool]string{true: "the agent or the host stopped during its probation", false: notConfirmed}[r.CutShort]
		r.Stage, r.ConfirmBy, r.Unwritten = rolledBack, time.Time{}, nil

		defer l.conclude(Event{Outcome: RolledBack, Message: r.story()})
	}

	l.turnBack(ctx, *r)
	l.returning = r
}

// seeThrough waits for the good revision to run, after a start that began with a rollback.
func (l *Loop) seeThrough(ctx context.Context) {
	l.interruptible(ctx, func(ctx context.Context) {
		if probation.Await(ctx, l.State, func(s nodestate.Snapshot, _ time.Time) probation.Verdict {
			return probation.Verdict{Passed: s.Service.Healthy && s.Service.Revision == l.good.Load().Number}
		}) == nil {
			l.forgetIdentity(*l.returning)
			l.returning = nil
		}
	})
}

// release activates the revision that was held back, if the directory has not given a better one.
// A kubelet that runs is better too, unless that revision is asked for: nothing has checked it against the pods.
func (l *Loop) release(ctx context.Context, asked bool) {
	good := l.good.Load()
	if !l.heldBack || good == nil {
		return
	}

	nodestate.Until(ctx, l.State, 10*time.Second, func(s nodestate.Snapshot) bool { return s.Service.State != "" })

	if asked || nodestate.Read(ctx, l.State).Service.PID == 0 {
		l.logged("activate the last revision that can be read", l.activate(ctx, good, config.Identity{}))
	}
}
