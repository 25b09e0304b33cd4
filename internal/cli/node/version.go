package node

import (
	"github.com/spf13/cobra"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func showVersion(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "version",
		Short: "Show the agent's version, and your role there",
		Long:  "Show the agent's version, and the name and role that it knows you by. `keelson --version` needs no agent.",
		Args:  cobra.NoArgs,
	}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		return report(command.Context(), t, c, format.Name, (*client.Client).Version, func(agent *keelsonv1.VersionResponse) {
			(&term.Table{Out: t.Out}).Print(
				[]string{"Client", version.String()}, []string{"Agent", agent.GetVersion()}, []string{"Caller", agent.GetCaller()}, []string{"Role", agent.GetRole()})
		})
	}

	return command
}
