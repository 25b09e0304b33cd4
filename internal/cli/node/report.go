package node

import (
	"cmp"
	"context"
	"encoding/json"

	"google.golang.org/protobuf/proto"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

// report asks all nodes one question, and prints their answers in the order in which they were named.
// It fails if a node does not answer, or says that it is not healthy.
func report[Answer proto.Message](
	ctx context.Context, t *term.Term, c *Connection, format string, ask func(*client.Client, context.Context) (Answer, error), show func(Answer),
) error {
	peers, err := c.peers()
	if err != nil {
		return err
	}

	answers := make([]Answer, len(peers))
	failure := each(ctx, t, peers, func(i int, agent *client.Client) (err error) {
		answers[i], err = ask(agent, ctx)

		return err
	})
	byNode := map[string]json.RawMessage{}

	for i, answer := range answers {
		if !answer.ProtoReflect().IsValid() {
			continue
		}

		if status, ok := any(answer).(*keelsonv1.StatusResponse); ok && !status.GetHealthy() {
			failure = cmp.Or(failure, term.ErrReported)
		}

		if format == term.Text {
			heading(t, peers, i, len(byNode) == 0)
			show(answer)
		}

		if byNode[peers[i].address], err = term.Encode(answer); err != nil {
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

func heading(t *term.Term, peers []peer, i int, first bool) {
	if !first {
		t.Printf("")
	}

	if len(peers) > 1 {
		t.Out.Line(term.Blue, "== "+peers[i].address)
	}
}
