package node

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/client"
)

func logs(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:     "logs",
		Short:   "Print the kubelet's log",
		Long:    "Print the kubelet's log. If keelsond is not running, root can still read it from the state directory.",
		Example: "  keelson logs --tail 20 -f\n  keelson logs --since 10m",
		Args:    cobra.NoArgs,
	}

	var query kubeletlog.Query

	command.Flags().BoolVarP(&query.Follow, "follow", "f", false, "keep printing new lines, even across kubelet restarts")
	command.Flags().IntVar(&query.Tail, "tail", -1, "print only the last `N` lines; -1 for all")
	since := addSince(command, "lines")
	stateDir := command.Flags().String("state-dir", statedir.Default, "where to find the log if keelsond is not running")
	format, showSecrets := term.AddFormat(command, term.Text, "raw"), term.AddShowSecrets(command)

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		query.ShowSecrets, query.Since = *showSecrets, since.Time

		printed := false
		printLine := func(line string) error {
			printed = true

			if format.Name == term.Text {
				line = logformat.Parse(line, time.Now()).String()
			}

			return t.Raw([]byte(term.Printable(line) + "\n"))
		}

		ctx, file := command.Context(), kubeletlog.In(*stateDir)
		err = c.with(ctx, func(agent *client.Client) error { return streamLog(ctx, agent, query, printLine) })

		down := agentDown(err)
		if _, missing := os.Stat(string(file)); down == nil || missing != nil {
			return err
		}

		t.Notef("%s; reading %s", down, file)

		if printed {
			query.Tail = 0
		}

		return file.Read(ctx, query, printLine)
	}

	return command
}

func streamLog(ctx context.Context, agent *client.Client, query kubeletlog.Query, printLine func(string) error) error {
	request := &keelsonv1.LogsRequest{Follow: query.Follow, ShowSecrets: query.ShowSecrets}
	if query.Tail >= 0 {
		request.Tail = new(uint32(min(query.Tail, 1<<30)))
	}

	if !query.Since.IsZero() {
		request.Since = timestamppb.New(query.Since)
	}

	for response, err := range agent.Logs(ctx, request) {
		if err == nil {
			err = printLine(response.GetLine())
		}

		// An interrupt is the normal way to end --follow.
		if err != nil && ctx.Err() == nil {
			return err
		}
	}

	return nil
}
