//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// soakStep is a change, and the faults that are injected with it.
type soakStep struct {
	change soakChange
	faults []fault
	// moment is a progress step, beforeChange or inRecovery. The faults begin delay after it, and last for hold.
	moment      string
	delay, hold time.Duration
	// seed drives the faults' own random choices.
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

// does reports whether one of the faults has the given effect.
func (s soakStep) does(h effect) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return f.effect&h != 0 })
}

// soakPlan generates steps. They do not depend on the node's behaviour, so a seed always gives the same ones.
// Changes and faults are drawn without replacement, so that a short run has no fault twice. Pairs of
// faults and long faults start only after each fault has run alone.
type soakPlan struct {
	random          *rand.Rand
	changes, faults []int
	drawn           int
}

func (p *soakPlan) draw(pool *[]int, size int) (index int) {
	if len(*pool) == 0 {
		*pool = p.random.Perm(size)
	}

	index, *pool = (*pool)[0], (*pool)[1:]

	return index
}

func (p *soakPlan) upTo(limit time.Duration) time.Duration {
	return time.Duration(p.random.Int64N(int64(limit))).Round(time.Millisecond)
}

func (p *soakPlan) next() soakStep {
	changes, faults := soakChanges(), soakFaults()
	step := soakStep{change: changes[p.draw(&p.changes, len(changes))], hold: p.upTo(2 * time.Second), seed: p.random.Uint64()}
	chosen := []int{p.draw(&p.faults, len(faults)+1)} // the extra index means no fault

	if p.drawn++; p.drawn > len(faults)+1 {
		if p.random.IntN(2) == 0 {
			chosen = append(chosen, p.random.IntN(len(faults)))
		}

		// Long enough for the agent to restart an unhealthy kubelet, or for the cluster to mark the Node unreachable.
		if p.random.IntN(20) == 0 {
			step.hold = 25*time.Second + p.upTo(40*time.Second)
		}
	}

	for i, f := range faults {
		if slices.Contains(chosen, i) {
			step.faults = append(step.faults, f)
		}
	}

	moments := slices.Concat([]string{inRecovery}, step.change.steps, step.change.steps)
	if !step.does(endsAgent) { // a stopped agent would never receive the change
		moments = append(moments, beforeChange, beforeChange)
	}

	step.moment = moments[p.random.IntN(len(moments))]

	if step.delay = p.upTo(100 * time.Millisecond); step.moment == "probation" {
		step.delay *= 10
	}

	return step
}
