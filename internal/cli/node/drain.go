package node

import (
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func drain(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "drain",
		Short: "Cordon the Node and evict its pods",
		Long: "Cordon the Node and evict its pods, as their disruption budgets allow. Static pods and those of DaemonSets stay.\n" +
			"A pod with no controller is evicted too, and what a pod has in an emptyDir is lost.\n" +
			"The cordon stays until `keelson uncordon`, also if the drain fails or is interrupted.",
		Args: cobra.NoArgs,
	}
	timeout := command.Flags().Duration("timeout", 5*time.Minute, "how long to wait for the pods to go")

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
	return switchCommand(t, c, "uncordon", "Lift the cordon that `keelson drain` has set", (*client.Client).Uncordon, "The Node is schedulable.")
}
