package node

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	xterm "golang.org/x/term"
	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func reset(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "reset",
		Short: "Remove the node from its cluster",
		Long: "Drain the node, stop the kubelet and the remaining pods, and move the config, history and node identity to a backup directory.\n" +
			"The agent then waits for a new config.",
		Args: cobra.NoArgs,
	}
	yes := command.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	force := command.Flags().Bool("force", false, "do not drain the node; its pods are killed")
	timeout := command.Flags().Duration("drain-timeout", 5*time.Minute, "how long the drain may take")
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		if in, isFile := t.In.(*os.File); !*yes && (!isFile || !xterm.IsTerminal(int(in.Fd()))) {
			return term.Usagef("cannot ask for confirmation without a terminal; give --yes")
		} else if *timeout <= 0 {
			return term.Usagef("--drain-timeout must be positive, such as 90s")
		}

		return c.with(command.Context(), func(agent *client.Client) error {
			if !*yes {
				if err := confirmReset(command.Context(), t, agent); err != nil {
					return err
				}
			}

			request := &keelsonv1.ResetRequest{Force: *force, DrainTimeout: durationpb.New(*timeout)}

			response, _, err := follow(t, agent.Reset(command.Context(), request), "wait", "drain")
			if err != nil {
				return err
			}

			return printOutcome(t, format.Name, response, describeReset(response))
		})
	}

	return command
}

func confirmReset(ctx context.Context, t *term.Term, agent *client.Client) error {
	status, err := agent.Status(ctx)
	if err != nil {
		return err
	}

	t.Notef("This removes %s from its cluster and stops all its pods. Continue? [y/N]", cmp.Or(status.GetNodename(), "this node"))

	answer := make(chan string, 1)

	go func() {
		line, _ := bufio.NewReader(t.In).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()

	select {
	case text := <-answer:
		if slices.Contains([]string{"y", "yes"}, text) {
			return nil
		}
	case <-ctx.Done():
	}

	return errors.New("not confirmed, and nothing has changed")
}

func describeReset(r *keelsonv1.ResetResponse) string {
	list := func(heading string, items []string) string {
		if len(items) == 0 {
			return ""
		}

		return "\n\n" + heading + "\n  " + strings.Join(items, "\n  ")
	}

	switch r.GetOutcome() {
	case keelsonv1.Outcome_OUTCOME_APPLIED:
		return "The node is reset, and the agent waits for a config." + list("Backed up:", r.GetSetAside()) + list("Next steps for an administrator:", r.GetNextSteps())
	case keelsonv1.Outcome_OUTCOME_UNCHANGED:
		return "Nothing has changed: the agent has no config."
	case keelsonv1.Outcome_OUTCOME_PENDING:
		return "The reset did not finish. Fix this error and run it again:"
	default:
		return "Not reset:"
	}
}
