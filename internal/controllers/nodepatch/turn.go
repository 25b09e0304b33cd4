package nodepatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

const (
	// A node that loses a race for a slot has lost it to one that will call the next, so it soon gives up.
	triesToTake = 3
	triesToEnd  = 20
)

var errOutdated = errors.New("the NodePatch has changed")

// take asks for this node's turn, and uses it.
func (p *pass) take(ctx context.Context, t *turn) error {
	work := Work{Task: t.task, SelectedLabels: p.patches.SelectedLabels(), OwnLabels: rollout.Patches{t.task.Name: t.task.Patch}.SelectedLabels()}

	restarts, refusal := false, error(nil)
	if work.Fault != "" && !work.Remove {
		refusal = errors.New(work.Fault)
	} else {
		restarts, refusal = p.Node.Preview(ctx, work)
	}

	// The write may go through although its answer is lost.
	p.doubts[work.Name] = true

	record, err := p.board.Update(ctx, work.Name, triesToTake, func(r *rollout.Rollout) error {
		return p.claim(ctx, r, &work, restarts && refusal == nil)
	})
	if err == nil {
		delete(p.doubts, work.Name)
	}

	halt := record.Halted(time.Now())

	switch {
	case errors.Is(err, errOutdated), rollout.Lost(err):
		t.putOff("")
	case err != nil:
		return fmt.Errorf("ask for a turn at NodePatch/%s: %w", work.Name, err)
	case refusal != nil:
		p.owed[work.Name] = p.resultOf(work, refusal)
	case halt != nil && !work.HasSlot:
		t.putOff(fmt.Sprintf(", and the rollout is halted by %s: %s", halt.Node, halt.Reason))
	case restarts && !work.HasSlot:
		t.putOff("")
	default:
		work.Drain = record.Drain
		p.carryOut(ctx, t, work, record)
	}

	return nil
}

// claim takes a slot if one is needed and free, or one that this node holds already.
func (p *pass) claim(ctx context.Context, r *rollout.Rollout, work *Work, needed bool) error {
	// A node whose watch lags must not turn the record back.
	if r.Generation != work.Generation {
		if stored, err := p.board.Patch(ctx, work.Name); err != nil {
			return err
		} else if stored.Generation != work.Generation {
			return errOutdated
		}
	}

	now := time.Now()
	r.Follow(work.Patch, now)

	work.Resumed = r.Holds(p.node.Node)
	if work.HasSlot = work.Resumed && r.Halt == nil || needed && r.HasRoom(now); work.HasSlot {
		r.Hold(p.node.Node, now)
	} else {
		delete(r.Slots, p.node.Node)
	}

	return nil
}

func (p *pass) carryOut(ctx context.Context, t *turn, work Work, record rollout.Rollout) {
	attending, stop := context.WithCancel(ctx)

	var attendant sync.WaitGroup

	if work.HasSlot {
		attendant.Go(func() { p.attend(attending, record) })
	}

	err := p.Node.Apply(ctx, work)

	stop()
	attendant.Wait()

	// With no slot and no failure there is nothing to tell, but a call has to be passed on.
	if p.owed[work.Name] = p.resultOf(work, err); !work.HasSlot && err == nil && !t.called {
		delete(p.owed, work.Name)
	}

	// This counts only if the task is still there.
	t.called = false
	t.putOff("")
	t.notBefore = t.due
}

// attend fills the slots that are left, one call after another, and keeps this node's lease.
func (p *pass) attend(ctx context.Context, record rollout.Rollout) {
	_, _ = p.board.CallNext(ctx, record, p.node.Node) // if this one fails, the end of the turn makes another

	for wait := rollout.Lease / 4; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}

		// A restart of the kubelet can bring a new client.
		if client := p.Client(); client != nil {
			_, err := rollout.Client{REST: client}.Update(ctx, record.Patch, triesToEnd, func(r *rollout.Rollout) error {
				r.Hold(p.node.Node, time.Now())

				return nil
			})
			if wait = rollout.Lease / 4; err == nil {
				continue
			}
		}

		wait = time.Second
	}
}

func (p *pass) resultOf(work Work, err error) rollout.Result {
	const longest = 1000

	// A node that drops a patch says nothing of the text that the others are to take.
	result := rollout.Result{Generation: work.Generation, Restarted: work.HasSlot && err == nil && work.Remove == work.Deleted}

	if err != nil && !errors.Is(err, ErrBusy) {
		result.Failure = strings.ToValidUTF8(fmt.Sprintf("%.*s", longest, err), "")
		p.failures[work.Name] = rollout.Failure{Task: work.Key(), Reason: result.Failure}
	}

	return result
}

// settle ends a turn in the rollout's record.
func (p *pass) settle(ctx context.Context, name string, result rollout.Result) error {
	var halts bool

	record, err := p.board.Update(ctx, name, triesToEnd, func(r *rollout.Rollout) error {
		halts = r.Finish(p.node.Node, result)

		return nil
	})
	if err != nil {
		return fmt.Errorf("end the turn at NodePatch/%s: %w", name, err)
	}

	delete(p.owed, name)
	delete(p.doubts, name)

	if halts {
		p.board.Announce(ctx, p.patches.Get(name), *record.Halt)
	} else if record.Generation != "" && record.HasRoom(time.Now()) {
		p.calls[name] = call{}
	}

	return nil
}

// callNext passes the turn on, and comes back to see that it was taken: the node may be dead.
// Once any node has taken a slot, the calling is that node's to do.
func (p *pass) callNext(ctx context.Context, name string) error {
	var called bool

	record, err := p.board.Rollout(ctx, name)
	if last := p.calls[name]; err == nil && (last.due.IsZero() || last.turns == record.Turns) {
		called, err = p.board.CallNext(ctx, record, p.node.Node)
	}

	if err != nil {
		return fmt.Errorf("pass on the turn at NodePatch/%s: %w", name, err)
	}

	if p.calls[name] = (call{time.Now().Add(callAgain), record.Turns}); !called {
		delete(p.calls, name)
	}

	return nil
}
