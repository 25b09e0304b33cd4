package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

// rpc is a unary call, such as (*client.Client).Status.
type rpc[R proto.Message] func(*client.Client, context.Context) (R, error)

// show makes a call on one node. It prints the response with printText, or as JSON or YAML.
func show[R proto.Message](ctx context.Context, t *term.Term, c *Connection, format string, call rpc[R], printText func(R)) error {
	return c.with(ctx, func(agent *client.Client) error {
		response, err := call(agent, ctx)
		if err != nil {
			return err
		} else if format == term.JSON || format == term.YAML {
			return t.Message(format, response)
		}

		printText(response)

		return nil
	})
}

// showAll is show for several nodes, which it prints in the order they were given. It fails if a
// node does not respond, or reports that it is unhealthy.
func showAll[R proto.Message](ctx context.Context, t *term.Term, c *Connection, format string, call rpc[R], printText func(R)) error {
	peers, err := c.peers()
	if err != nil {
		return err
	}

	responses := make([]R, len(peers))
	failure := each(ctx, t, peers, func(i int, agent *client.Client) (err error) {
		responses[i], err = call(agent, ctx)

		return err
	})
	byNode := map[string]json.RawMessage{}

	for i, response := range responses {
		if !response.ProtoReflect().IsValid() {
			continue
		}

		if status, ok := any(response).(*keelsonv1.StatusResponse); ok && !status.GetHealthy() {
			failure = cmp.Or(failure, term.ErrReported)
		}

		if format == term.Text {
			printHeading(t, peers, i, len(byNode) == 0)
			printText(response)
		}

		if byNode[peers[i].address], err = term.Encode(response); err != nil {
			return err
		}
	}

	switch {
	case format == term.Text || len(byNode) == 0:
		return failure
	case len(peers) == 1:
		return cmp.Or(t.Value(format, byNode[peers[0].address]), failure)
	default:
		return cmp.Or(t.Value(format, byNode), failure)
	}
}

func printHeading(t *term.Term, peers []peer, i int, first bool) {
	if !first {
		t.Printf("")
	}

	if len(peers) > 1 {
		t.Out.Line(term.Blue, "== "+peers[i].address)
	}
}

// each calls use for all peers concurrently. With several peers, it prints each error as it occurs,
// with the node's name, and the other calls continue.
func each(ctx context.Context, t *term.Term, peers []peer, use func(int, *client.Client) error) error {
	var running sync.WaitGroup

	errs := make([]error, len(peers))

	for i, p := range peers {
		running.Go(func() {
			errs[i] = p.with(ctx, func(agent *client.Client) error { return use(i, agent) })
			if errs[i] != nil && len(peers) > 1 {
				t.Notef("keelson: %s: %v", p.address, errs[i])
			}
		})
	}

	running.Wait()

	if len(peers) > 1 && errors.Join(errs...) != nil {
		return term.ErrReported
	}

	return errs[0]
}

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
