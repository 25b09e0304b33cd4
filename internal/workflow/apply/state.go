package apply

import "fmt"

// loopState decides what the loop does next; see Loop.step.
type loopState string

const (
	idle             loopState = "Idle"             // the last good revision runs, or the node has no config
	retrying         loopState = "Retrying"         // a postponed change waits for its next attempt
	onProbation      loopState = "Probation"        // a new revision runs, and is being watched
	awaitingConfirm  loopState = "AwaitingConfirm"  // a --try revision has passed probation
	rollingBack      loopState = "RollingBack"      // the last good revision is starting again
	resumingRollback loopState = "ResumingRollback" // the same, for a rollback that a new agent found unfinished
	unverified       loopState = "Unverified"       // the last good revision was committed before its probation, and has not passed it yet
	provisional      loopState = "Provisional"      // the last good revision gets a second probation when the API server is back
)

// servesRequests is false while requests have to wait in the queue.
func (s loopState) servesRequests() bool { return s != onProbation && s != rollingBack }

// trigger is something that has happened, and may change the state.
type trigger string

const (
	postponed           trigger = "postponed"
	retriesEnded        trigger = "retriesEnded" // the postponed change was applied, refused or replaced
	committed           trigger = "committed"
	unverifiedActivated trigger = "unverifiedActivated"
	verified            trigger = "verified" // the unverified or provisional revision has been seen to work
	provisionalFound    trigger = "provisionalFound"
	probationStarted    trigger = "probationStarted"
	tryStarted          trigger = "tryStarted" // after its probation, or again when the agent starts
	rollbackStarted     trigger = "rollbackStarted"
	rollbackResumed     trigger = "rollbackResumed"
	rollbackEnded       trigger = "rollbackEnded"
	cleared             trigger = "cleared"
)

// states is the current state and, while that is Retrying, the state to return to.
type states struct{ current, suspended loopState }

// next is the transition function. It returns false for a trigger that cannot occur in these states.
func (s states) next(t trigger) (_ states, ok bool) {
	switch {
	case s.current == retrying && t == postponed:
		return s, true
	case s.current == retrying && t == retriesEnded:
		return states{current: s.suspended}, true
	case s.current == retrying:
		s.suspended, ok = transitions(s.suspended)[t]
	case t == postponed:
		return states{retrying, s.current}, s.current.servesRequests() && s.current != awaitingConfirm
	default:
		s.current, ok = transitions(s.current)[t]
	}

	return s, ok
}

func transitions(from loopState) map[trigger]loopState {
	return map[loopState]map[trigger]loopState{
		idle: {
			committed: idle, unverifiedActivated: unverified, probationStarted: onProbation, provisionalFound: provisional, cleared: idle,
			tryStarted: awaitingConfirm, rollbackResumed: resumingRollback, // only when the agent starts
		},
		unverified:      {verified: idle, unverifiedActivated: unverified, cleared: idle},
		provisional:     {verified: idle, committed: idle, probationStarted: onProbation, rollbackStarted: rollingBack, cleared: idle},
		onProbation:     {committed: idle, tryStarted: awaitingConfirm, rollbackStarted: rollingBack},
		awaitingConfirm: {committed: idle, rollbackStarted: rollingBack, cleared: idle},
		rollingBack:     {rollbackEnded: idle},
		resumingRollback: {
			rollbackEnded: idle, committed: idle, unverifiedActivated: unverified, verified: resumingRollback, probationStarted: onProbation, cleared: idle,
		},
	}[from]
}

// fire moves the loop to its next state.
func (s *shared) fire(t trigger) {
	if next, ok := s.states.next(t); ok {
		s.states = next
	} else {
		s.Logger.DPanic(fmt.Sprintf("unexpected trigger %s in state %s", t, s.states.current))
	}
}
