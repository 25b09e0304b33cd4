package node

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
)

// update is a message in the stream of Apply, Join, Adopt or Reset. Only the last one has an outcome.
type update interface {
	proto.Message
	GetOutcome() keelsonv1.Outcome
	GetStep() string
	GetMessage() string
	GetWarnings() []string
}

// follow shows progress until the outcome arrives, and also returns the steps that were reported.
// Every message of the verbose steps is printed in full on its own line.
func follow[U update](t *term.Term, updates iter.Seq2[U, error], verbose ...string) (outcome U, steps []string, _ error) {
	progress := term.Progress{Out: t.Err}
	defer progress.End()

	for u, err := range updates {
		switch {
		case err != nil || u.GetOutcome() != keelsonv1.Outcome_OUTCOME_UNSPECIFIED:
			return u, steps, err
		case slices.Contains(verbose, u.GetStep()):
			progress.End()
			t.Notef("%-9s  %s", u.GetStep(), u.GetMessage())
		default:
			progress.Show(u.GetStep(), u.GetMessage())
		}

		steps = append(steps, u.GetStep())
	}

	return outcome, steps, errors.New("the agent reported no outcome; see `keelson status`")
}

func succeeded(u update) bool {
	return slices.Contains([]keelsonv1.Outcome{
		keelsonv1.Outcome_OUTCOME_APPLIED, keelsonv1.Outcome_OUTCOME_UNCHANGED, keelsonv1.Outcome_OUTCOME_PLANNED,
		keelsonv1.Outcome_OUTCOME_STAGED, keelsonv1.Outcome_OUTCOME_UNCONFIRMED,
	}, u.GetOutcome())
}

// printOutcome prints the warnings and the summary. After a failure it adds the agent's message, and fails.
func printOutcome(t *term.Term, format string, outcome update, summary string) (failure error) {
	if !succeeded(outcome) {
		failure = term.ErrReported
	}

	if format != term.Text {
		return cmp.Or(t.Message(format, outcome), failure)
	}

	for _, warning := range outcome.GetWarnings() {
		t.Err.Line(term.Yellow, "Warning: "+warning)
	}

	if failure == nil {
		t.Printf("%s", summary)
	} else {
		t.Err.Line(term.Red, summary+indent("\n"+outcome.GetMessage()))
	}

	return failure
}
