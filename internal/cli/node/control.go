package node

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func service(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:       "service start|stop|restart",
		Short:     "Start, stop or restart the kubelet",
		Long:      "Start, stop or restart the kubelet. Its pods keep running. A stop lasts until a start, or the next boot.",
		ValidArgs: []string{"start", "stop", "restart"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, args []string) error {
		return c.with(command.Context(), func(agent *client.Client) error {
			action := keelsonv1.ServiceAction(keelsonv1.ServiceAction_value["SERVICE_ACTION_"+strings.ToUpper(args[0])])

			response, err := agent.ControlService(command.Context(), action)
			if err != nil {
				return err
			}

			if format.Name != term.Text {
				return t.Message(format.Name, response)
			}

			t.Printf("The kubelet is %s.", describeKubelet(response.GetKubelet(), time.Now()))

			return nil
		})
	}

	return command
}

func pause(t *term.Term, c *Connection) *cobra.Command {
	return switchCommand(t, c, "pause", "Refuse changes and repair nothing, while you work on the node by hand",
		(*client.Client).Pause, "Paused, also across restarts. The kubelet keeps its spec until `keelson resume`.")
}

func resume(t *term.Term, c *Connection) *cobra.Command {
	return switchCommand(t, c, "resume", "End a pause", (*client.Client).Resume, "Resumed. Edits to the config directory wait for `keelson apply`.")
}

func switchCommand(t *term.Term, c *Connection, name, short string, call func(*client.Client, context.Context) error, done string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
		err := c.with(command.Context(), func(agent *client.Client) error { return call(agent, command.Context()) })
		if err == nil {
			t.Printf("%s", done)
		}

		return err
	}}
}
