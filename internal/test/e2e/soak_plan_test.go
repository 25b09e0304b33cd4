//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// soakStep is a change, and the faults that meet it.
type soakStep struct {
	change soakChange
	faults []fault
	// moment is a step of the change's road, beforeChange or inRecovery. The faults come delay after it, and last for hold.
	moment      string
	delay, hold time.Duration
	// seed is for what the faults themselves leave to chance.
	seed uint64
}

const (
	beforeChange = "before it"
	inRecovery   = "ending just before it"
)

func (s soakStep) String() string {
	if len(s.faults) == 0 {
		return s.change.name
	}

	var names []string
	for _, f := range s.faults {
		names = append(names, f.name)
	}

	when := s.moment
	if when != beforeChange && when != inRecovery {
		when = fmt.Sprintf("%s into %q", s.delay, when)
	}

	return fmt.Sprintf("%s; %s for %s, %s", s.change.name, strings.Join(names, " and "), s.hold, when)
}

// does reports whether one of the faults does some harm.
func (s soakStep) does(h harm) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return f.harm&h != 0 })
}

// soakPlan draws steps. Nothing that the node does bears on them, so a seed always gives the same.
// They are dealt from shuffled decks, so that a short run has no fault twice. Faults come in
// pairs, or last long, only once each has had its turn alone.
type soakPlan struct {
	random          *rand.Rand
	changes, faults []int
	drawn           int
}

func (p *soakPlan) deal(deck *[]int, size int) (card int) {
	if len(*deck) == 0 {
		*deck = p.random.Perm(size)
	}

	card, *deck = (*deck)[0], (*deck)[1:]

	return card
}

func (p *soakPlan) upTo(limit time.Duration) time.Duration {
	return time.Duration(p.random.Int64N(int64(limit))).Round(time.Millisecond)
}

func (p *soakPlan) next() soakStep {
	changes, faults := soakChanges(), soakFaults()
	step := soakStep{change: changes[p.deal(&p.changes, len(changes))], hold: p.upTo(2 * time.Second), seed: p.random.Uint64()}
	chosen := []int{p.deal(&p.faults, len(faults)+1)} // the extra card is no fault

	if p.drawn++; p.drawn > len(faults)+1 {
		if p.random.IntN(2) == 0 {
			chosen = append(chosen, p.random.IntN(len(faults)))
		}

		// Long enough for a kubelet to be given up, or for the cluster to miss the Node.
		if p.random.IntN(20) == 0 {
			step.hold = 25*time.Second + p.upTo(40*time.Second)
		}
	}

	for i, f := range faults {
		if slices.Contains(chosen, i) {
			step.faults = append(step.faults, f)
		}
	}

	moments := slices.Concat([]string{inRecovery}, step.change.road, step.change.road)
	if !step.does(endsAgent) { // or nobody would hear of the change
		moments = append(moments, beforeChange, beforeChange)
	}

	step.moment = moments[p.random.IntN(len(moments))]

	if step.delay = p.upTo(100 * time.Millisecond); step.moment == "probation" {
		step.delay *= 10
	}

	return step
}
