package node

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

func apply(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "apply",
		Short: "Have the node read its config directory, and say what came of it",
		Long: "Have the node read its config directory, as SIGHUP does, and also take a kubelet that has replaced the pinned one.\n" +
			"It returns once the revision is active; `keelson status` shows how the kubelet takes it.",
		Args: cobra.NoArgs,
	}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		return c.with(command.Context(), func(agent *client.Client) error {
			for response, err := range agent.Apply(command.Context(), &keelsonv1.ApplyRequest{}) {
				if err != nil {
					return err
				} else if response.GetOutcome() != keelsonv1.Outcome_OUTCOME_UNSPECIFIED {
					return printOutcome(t, format.Name, response)
				}

				t.Notef("%s", response.GetMessage())
			}

			return nil
		})
	}

	return command
}

func printOutcome(t *term.Term, format string, response *keelsonv1.ApplyResponse) error {
	var (
		failure = term.ErrReported
		result  string
	)

	switch message := strings.ReplaceAll(response.GetMessage(), "\n", "\n  "); response.GetOutcome() {
	case keelsonv1.Outcome_OUTCOME_APPLIED:
		failure, result = nil, "Revision "+revisionOf(response)+" is active."
	case keelsonv1.Outcome_OUTCOME_UNCHANGED:
		failure, result = nil, "Nothing has changed; revision "+revisionOf(response)+" stays active."
	case keelsonv1.Outcome_OUTCOME_PENDING:
		result = "Not applied yet, and the agent keeps trying:\n  " + message
	default:
		result = "Refused, and nothing has changed:\n  " + message
	}

	if format != term.Text {
		return cmp.Or(t.Message(format, response), failure)
	}

	for _, warning := range response.GetWarnings() {
		t.Err.Line(term.Yellow, "Warning: "+warning)
	}

	if failure != nil {
		t.Err.Line(term.Red, result)
	} else {
		t.Printf("%s", result)
	}

	return failure
}

func revisionOf(response *keelsonv1.ApplyResponse) string { return fmt.Sprint(response.GetRevision()) }
