package node

import (
	"cmp"
	"errors"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
)

// answer is what join, adopt and reset answer with.
type answer interface {
	proto.Message
	GetOutcome() keelsonv1.Outcome
	GetStep() string
	GetMessage() string
	GetWarnings() []string
}

// outcomeOf shows the progress, and returns the last report. Each reason to wait gets a line, whole, also in a log.
func outcomeOf[R answer](t *term.Term, reports iter.Seq2[R, error]) (none R, _ error) {
	progress := term.Progress{Out: t.Err}
	defer progress.End()

	for r, err := range reports {
		switch {
		case err != nil || r.GetOutcome() != keelsonv1.Outcome_OUTCOME_UNSPECIFIED:
			return r, err
		case r.GetStep() == "wait" || r.GetStep() == "drain":
			progress.End()
			t.Notef("%-9s  %s", r.GetStep(), r.GetMessage())
		default:
			progress.Show(r.GetStep(), r.GetMessage())
		}
	}

	return none, errors.New("the agent gave no outcome; see `keelson status`")
}

// printAnswer prints the text of a success, or else that of a failure with its reason.
func printAnswer(t *term.Term, format string, r answer, text string) (failure error) {
	switch r.GetOutcome() {
	case keelsonv1.Outcome_OUTCOME_APPLIED, keelsonv1.Outcome_OUTCOME_UNCHANGED, keelsonv1.Outcome_OUTCOME_PLANNED:
	default:
		failure = term.ErrReported
	}

	if format != term.Text {
		return cmp.Or(t.Message(format, r), failure)
	}

	for _, warning := range r.GetWarnings() {
		t.Err.Line(term.Yellow, "Warning: "+warning)
	}

	if failure == nil {
		t.Printf("%s", text)
	} else {
		t.Err.Line(term.Red, text+"\n  "+strings.ReplaceAll(r.GetMessage(), "\n", "\n  "))
	}

	return failure
}
