// Package node has the commands that talk to an agent through pkg/client, and `keelson pki`, which
// creates the certificates for that.
package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/client"
)

const configDir = "/etc/keelson"

// Commands returns the commands for a node.
func Commands(t *term.Term, c *Connection) []*cobra.Command {
	return []*cobra.Command{
		showStatus(t, c),
		checkHost(t, c),
		get(t, c),
		graph(t, c),
		logs(t, c),
		events(t, c),
		support(t, c),
		apply(t, c),
		patch(t, c),
		confirm(t, c),
		history(t, c),
		rollback(t, c),
		service(t, c),
		pause(t, c),
		resume(t, c),
		certificates(t, c),
		showVersion(t, c),
		drain(t, c),
		uncordon(t, c),
		join(t, c),
		adopt(t, c),
		reset(t, c),
	}
}

// Explain asks the node where a setting's value comes from. On a machine without any of the agent's directories, it
// returns term.ErrNoNode. An agent that is only down or refuses access is an ordinary error.
func (c *Connection) Explain(ctx context.Context, request *keelsonv1.ExplainRequest) (response *keelsonv1.ExplainResponse, err error) {
	if !c.remote() && !c.flags.Changed("socket") && noneExists(filepath.Dir(c.socket), statedir.Default, configDir) {
		return nil, term.ErrNoNode
	}

	err = c.with(ctx, func(agent *client.Client) error {
		response, err = agent.Explain(ctx, request)

		return err
	})
	if errors.Is(err, errNotRunning) {
		err = fmt.Errorf("%w; with -f or -p, no node is needed", err)
	}

	return response, err
}

// noneExists is false if it cannot tell.
func noneExists(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)

		return !errors.Is(err, fs.ErrNotExist)
	})
}
