package node

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func service(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:       "service start|stop|restart",
		Short:     "Start, stop or restart the kubelet",
		Long:      "Start, stop or restart the kubelet. Its pods keep running. A stopped kubelet stays stopped until you start it or the host reboots.",
		ValidArgs: []string{"start", "stop", "restart"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, args []string) error {
		action := keelsonv1.ServiceAction(keelsonv1.ServiceAction_value["SERVICE_ACTION_"+strings.ToUpper(args[0])])
		control := func(agent *client.Client, ctx context.Context) (*keelsonv1.ControlServiceResponse, error) {
			return agent.ControlService(ctx, action)
		}

		return show(command.Context(), t, c, format.Name, control, func(r *keelsonv1.ControlServiceResponse) {
			t.Printf("The kubelet is %s.", describeKubelet(r.GetKubelet(), time.Now()))
		})
	}

	return command
}

func pause(t *term.Term, c *Connection) *cobra.Command {
	return simpleCommand(t, c, "pause", "Pause the agent: refuse changes, and do not restore files or restart an unhealthy kubelet",
		(*client.Client).Pause, "Paused until `keelson resume`, even across restarts. The kubelet keeps its current spec.")
}

func resume(t *term.Term, c *Connection) *cobra.Command {
	return simpleCommand(t, c, "resume", "Resume the agent after a pause", (*client.Client).Resume, "Resumed. Run `keelson apply` to apply edits to the config directory.")
}

func simpleCommand(t *term.Term, c *Connection, name, short string, call func(*client.Client, context.Context) error, done string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
		err := c.with(command.Context(), func(agent *client.Client) error { return call(agent, command.Context()) })
		if err == nil {
			t.Printf("%s", done)
		}

		return err
	}}
}

func drain(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "drain",
		Short: "Cordon the Node and evict its pods",
		Long: "Cordon the Node and evict its pods, respecting their disruption budgets. Static pods and DaemonSet pods stay.\n" +
			"Pods with no controller are evicted too, and data in emptyDir volumes is lost.\n" +
			"The Node stays cordoned until `keelson uncordon`, even if the drain fails or is interrupted.",
		Args: cobra.NoArgs,
	}
	timeout := command.Flags().Duration("timeout", 5*time.Minute, "how long to wait for the pods to terminate")

	command.RunE = func(command *cobra.Command, _ []string) error {
		if *timeout <= 0 {
			return term.Usagef("--timeout must be positive, such as 90s or 1h")
		}

		return c.with(command.Context(), func(agent *client.Client) error {
			for response, err := range agent.Drain(command.Context(), &keelsonv1.DrainRequest{Timeout: durationpb.New(*timeout)}) {
				if err != nil {
					return err
				}

				t.Notef("%s", response.GetMessage())
			}

			t.Printf("Drained. The Node stays cordoned until `keelson uncordon`.")

			return nil
		})
	}

	return command
}

func uncordon(t *term.Term, c *Connection) *cobra.Command {
	return simpleCommand(t, c, "uncordon", "Remove the cordon that `keelson drain` set", (*client.Client).Uncordon, "The Node is schedulable.")
}
