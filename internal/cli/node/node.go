// Package node has the commands that talk to an agent, all through pkg/client.
package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

// Commands returns the commands for a node.
func Commands(t *term.Term, c *Connection) []*cobra.Command {
	return []*cobra.Command{
		showStatus(t, c),
		checkHost(t, c),
		get(t, c),
		logs(t, c),
		apply(t, c),
		service(t, c),
		pause(t, c),
		resume(t, c),
		drain(t, c),
		uncordon(t, c),
	}
}

// Connection says how to reach the agent.
type Connection struct{ socket string }

// AddFlags adds --socket.
func (c *Connection) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.socket, "socket", client.DefaultSocket, "the agent's Unix socket, for the commands on a node")
}

// errNotRunning is in the error when there is no agent to talk to.
var errNotRunning = errors.New("keelsond is not running")

// with calls use with a client, and turns gRPC's errors into plain words.
func (c *Connection) with(ctx context.Context, use func(*client.Client) error) error {
	agent, err := client.New(client.WithSocket(c.socket))
	if err != nil {
		return err
	}

	defer func() { _ = agent.Close() }()

	err = use(agent)

	switch reply, fromAgent := status.FromError(err); {
	case err == nil || !fromAgent:
		return err
	case reply.Code() == codes.Unavailable:
		return c.diagnose(ctx)
	case reply.Code() == codes.Unimplemented:
		return errors.New("this keelsond is too old for that; upgrade it")
	default:
		return errors.New(reply.Message())
	}
}

// diagnose dials again, since gRPC keeps only the text of the reason.
func (c *Connection) diagnose(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.socket)

	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to use %s; run this as root", c.socket)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w: nothing listens on %s; start it, or give its --socket", errNotRunning, c.socket)
	case err != nil:
		return fmt.Errorf("%w; check --socket", err)
	default:
		return errors.Join(fmt.Errorf("the connection to %s broke; if keelsond has just restarted, try again", c.socket), conn.Close())
	}
}

// Explain asks the node where a setting comes from.
func (c *Connection) Explain(ctx context.Context, request *keelsonv1.ExplainRequest) (response *keelsonv1.ExplainResponse, err error) {
	err = c.with(ctx, func(agent *client.Client) error {
		response, err = agent.Explain(ctx, request)

		return err
	})
	if errors.Is(err, errNotRunning) {
		err = fmt.Errorf("%w; with -f or -p, no node is needed", err)
	}

	return response, err
}
