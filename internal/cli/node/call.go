package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
