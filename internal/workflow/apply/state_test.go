package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTransitions(t *testing.T) {
	in := func(s loopState) states { return states{current: s} }
	retryingIn := func(s loopState) states { return states{retrying, s} }

	// A trigger that is not listed for a state must be rejected there.
	for from, allowed := range map[states]map[trigger]states{
		in(idle): {
			postponed: retryingIn(idle), committed: in(idle), unverifiedActivated: in(unverified), probationStarted: in(onProbation),
			tryStarted: in(awaitingConfirm), rollbackResumed: in(resumingRollback), provisionalFound: in(provisional), cleared: in(idle),
		},
		in(provisional): {
			postponed: retryingIn(provisional), verified: in(idle), committed: in(idle), probationStarted: in(onProbation), rollbackStarted: in(rollingBack), cleared: in(idle),
		},
		in(unverified):      {postponed: retryingIn(unverified), verified: in(idle), unverifiedActivated: in(unverified), cleared: in(idle)},
		in(onProbation):     {committed: in(idle), tryStarted: in(awaitingConfirm), rollbackStarted: in(rollingBack)},
		in(awaitingConfirm): {committed: in(idle), rollbackStarted: in(rollingBack), cleared: in(idle)},
		in(rollingBack):     {rollbackEnded: in(idle)},
		in(resumingRollback): {
			postponed: retryingIn(resumingRollback), rollbackEnded: in(idle), committed: in(idle), unverifiedActivated: in(unverified),
			verified: in(resumingRollback), probationStarted: in(onProbation), cleared: in(idle),
		},
		retryingIn(unverified): {
			postponed: retryingIn(unverified), retriesEnded: in(unverified),
			verified: retryingIn(idle), unverifiedActivated: retryingIn(unverified), cleared: retryingIn(idle),
		},
	} {
		for _, trigger := range []trigger{
			postponed, retriesEnded, committed, unverifiedActivated, verified, probationStarted, tryStarted, rollbackStarted, rollbackResumed, rollbackEnded, cleared,
			provisionalFound,
		} {
			want, wantOK := allowed[trigger]
			if got, ok := from.next(trigger); assert.Equal(t, wantOK, ok, "%s in %v", trigger, from) && ok {
				assert.Equal(t, want, got, "%s in %v", trigger, from)
			}
		}
	}
}
