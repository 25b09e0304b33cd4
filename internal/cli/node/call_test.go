package node

import (
	"errors"
	"iter"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
)

// stream yields the updates, and then err unless it is nil.
func stream(err error, updates ...*keelsonv1.JoinResponse) iter.Seq2[*keelsonv1.JoinResponse, error] {
	return func(yield func(*keelsonv1.JoinResponse, error) bool) {
		for _, u := range updates {
			if !yield(u, nil) {
				return
			}
		}

		if err != nil {
			yield(nil, err)
		}
	}
}

func TestFollowLogsEachStepOnceUnlessItIsVerbose(t *testing.T) {
	var stderr strings.Builder

	outcome, steps, err := follow(term.New(nil, nil, &stderr), stream(nil,
		&keelsonv1.JoinResponse{Step: "check", Message: "a"}, &keelsonv1.JoinResponse{Step: "check", Message: "b"},
		&keelsonv1.JoinResponse{Step: "wait", Message: "c"}, &keelsonv1.JoinResponse{Step: "wait", Message: "d"},
		&keelsonv1.JoinResponse{Outcome: keelsonv1.Outcome_OUTCOME_APPLIED},
	), "wait")

	require.NoError(t, err)
	assert.Equal(t, keelsonv1.Outcome_OUTCOME_APPLIED, outcome.GetOutcome())
	assert.Equal(t, []string{"check", "check", "wait", "wait"}, steps)
	assert.Equal(t, "check      a\nwait       c\nwait       d\n", stderr.String())
}

func TestFollowFailsWithoutAnOutcome(t *testing.T) {
	for _, streamErr := range []error{nil, errors.New("disconnected")} {
		_, steps, err := follow(term.New(nil, nil, &strings.Builder{}), stream(streamErr, &keelsonv1.JoinResponse{Step: "stop"}))

		require.Error(t, err)
		assert.Equal(t, []string{"stop"}, steps)
	}
}

func TestTheOutcomeDecidesTheExitCodeAndTheStream(t *testing.T) {
	const unknown = keelsonv1.Outcome(99)

	for outcome, ok := range map[keelsonv1.Outcome]bool{
		keelsonv1.Outcome_OUTCOME_APPLIED: true, keelsonv1.Outcome_OUTCOME_UNCHANGED: true, keelsonv1.Outcome_OUTCOME_PLANNED: true,
		keelsonv1.Outcome_OUTCOME_STAGED: true, keelsonv1.Outcome_OUTCOME_UNCONFIRMED: true,
		keelsonv1.Outcome_OUTCOME_REFUSED: false, keelsonv1.Outcome_OUTCOME_PENDING: false, keelsonv1.Outcome_OUTCOME_ROLLED_BACK: false, unknown: false,
	} {
		var stdout, stderr strings.Builder

		err := printOutcome(term.New(nil, &stdout, &stderr), term.Text, &keelsonv1.ApplyResponse{Outcome: outcome, Message: "a\nb"}, "summary")

		if ok {
			assert.NoError(t, err, outcome)
			assert.Equal(t, []string{"summary\n", ""}, []string{stdout.String(), stderr.String()}, outcome)
		} else {
			assert.ErrorIs(t, err, term.ErrReported, outcome)
			assert.Equal(t, []string{"", "summary\n  a\n  b\n"}, []string{stdout.String(), stderr.String()}, outcome)
		}
	}
}
