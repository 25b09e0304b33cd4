package nodepatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

const (
	// A node that loses a race for a slot gives up early, because the winner will wake the next node.
	claimAttempts  = 3
	updateAttempts = 20
	// wakeTimeout is how long a woken node has to take its slot.
	wakeTimeout = 10 * time.Second
)

var errOutdated = errors.New("the NodePatch has changed")

// attempt runs a task if the rollout allows it, and otherwise postpones it.
func (p *pass) attempt(ctx context.Context, s *patchState) error {
	work := Work{Task: s.task, SelectedLabels: p.patches.SelectedLabels(), OwnLabels: rollout.Patches{s.name: s.task.Patch}.SelectedLabels()}

	needsSlot, refusal := false, error(nil)
	if work.Invalid != "" && !work.Remove {
		refusal = errors.New(work.Invalid)
	} else {
		needsSlot, refusal = p.node.Preview(ctx, work)
	}

	r, err := p.client.Update(ctx, s.name, claimAttempts, func(r *rollout.Rollout) error { return p.claim(ctx, r, &work, needsSlot && refusal == nil) })

	// After an error, the write may still have been stored.
	s.slotUnknown, s.halt = err != nil, nil

	switch halt := r.Halted(time.Now()); {
	case errors.Is(err, errOutdated), rollout.IsConflict(err):
		s.handle(postponed)
	case err != nil:
		return fmt.Errorf("ask for a slot in the rollout of NodePatch/%s: %w", s.name, err)
	case refusal != nil:
		s.setResult(work, refusal)
	case (halt != nil || needsSlot) && !work.HasSlot:
		s.halt = halt
		s.handle(postponed)
	default:
		work.Drain = r.Drain
		p.apply(ctx, s, work, r)
	}

	return nil
}

// claim keeps a slot that the node already holds, or takes one if it is needed and free.
func (p *pass) claim(ctx context.Context, r *rollout.Rollout, work *Work, needed bool) error {
	// A node whose watch lags must not revert the rollout to an older generation.
	if r.Generation != work.Generation {
		if stored, err := p.client.Patch(ctx, work.Name); err != nil {
			return err
		} else if stored.Generation != work.Generation {
			return errOutdated
		}
	}

	now := time.Now()
	r.Sync(work.Patch, now)

	work.Resumed = r.HasSlot(p.condition.Node)
	if work.HasSlot = work.Resumed && r.Halt == nil || needed && r.HasFreeSlot(now); work.HasSlot {
		r.TakeSlot(p.condition.Node, now)
	} else {
		delete(r.Slots, p.condition.Node)
	}

	return nil
}

func (p *pass) apply(ctx context.Context, s *patchState, work Work, r rollout.Rollout) {
	var holder sync.WaitGroup

	holding, stop := context.WithCancel(ctx)
	if work.HasSlot {
		holder.Go(func() { p.holdSlot(holding, r) })
	}

	wasWoken := s.phase == woken

	s.handle(applyStarted)
	err := p.node.Apply(ctx, work)
	s.handle(applyEnded)

	stop()
	holder.Wait()

	// A success without a slot changes nothing in the rollout, but a woken node must still wake the next.
	if work.HasSlot || err != nil || wasWoken {
		s.setResult(work, err)
	}
}

// holdSlot renews the lease until ctx ends. First it wakes one node, which wakes another, until all slots are taken.
func (p *pass) holdSlot(ctx context.Context, r rollout.Rollout) {
	_, _ = p.client.WakeNext(ctx, r, p.condition.Node) // if this fails, finish schedules another attempt

	renew := func(r *rollout.Rollout) error { r.TakeSlot(p.condition.Node, time.Now()); return nil }

	for delay := rollout.Lease / 4; clock.Sleep(ctx, delay); {
		delay = rollout.Lease / 4
		if _, err := p.client.Update(ctx, r.Patch, updateAttempts, renew); err != nil {
			delay = time.Second
		}
	}
}

func (s *patchState) setResult(work Work, err error) {
	const maxReasonLength = 1000

	// A node that is no longer selected has not run the new text, so it does not count as the canary.
	s.result = &rollout.Result{Generation: work.Generation, Restarted: work.HasSlot && err == nil && work.Remove == work.Deleted}

	if err != nil && !errors.Is(err, ErrBusy) {
		s.result.Failure = strings.ToValidUTF8(fmt.Sprintf("%.*s", maxReasonLength, err), "")
		s.failure = rollout.Failure{Task: work.Key(), Reason: s.result.Failure}
	}
}

// finish frees the node's slot, if it has one, and writes the result to the rollout.
func (p *pass) finish(ctx context.Context, s *patchState, result rollout.Result) error {
	var halts bool

	r, err := p.client.Update(ctx, s.name, updateAttempts, func(r *rollout.Rollout) error { halts = r.Finish(p.condition.Node, result); return nil })
	if err != nil {
		return fmt.Errorf("report the result of NodePatch/%s: %w", s.name, err)
	}

	s.result, s.slotUnknown = nil, false

	if halts {
		p.client.AnnounceHalt(ctx, p.patches.Get(s.name), *r.Halt)
	} else if r.Generation != "" && r.HasFreeSlot(time.Now()) {
		s.wake = &wakeUp{}
	}

	return nil
}

// wakeNext wakes a queued node, and schedules another attempt in case that node is down.
// Once any node has taken a slot, waking the others is that node's job.
func (p *pass) wakeNext(ctx context.Context, s *patchState) error {
	var found bool

	r, err := p.client.Rollout(ctx, s.name)
	if err == nil && (s.wake.due.IsZero() || s.wake.slotsTaken == r.SlotsTaken) {
		found, err = p.client.WakeNext(ctx, r, p.condition.Node)
	}

	if err != nil {
		return fmt.Errorf("wake the next node for NodePatch/%s: %w", s.name, err)
	}

	s.wake = nil
	if found {
		s.wake = &wakeUp{time.Now().Add(wakeTimeout), r.SlotsTaken}
	}

	return nil
}
