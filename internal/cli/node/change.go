package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

const howItEnds = "It returns when the outcome is known,\nand exits with 1 if the change was refused or rolled back, or does not work yet."

// changing gives a command the options that all changes have. fill says what the change is.
func changing(t *term.Term, c *Connection, command *cobra.Command, fill func(*keelsonv1.ApplyRequest, []string) error) *cobra.Command {
	request, flags := &keelsonv1.ApplyRequest{}, command.Flags()
	flags.BoolVar(&request.DryRun, "dry-run", false, "check the change and show its plan, but change nothing")
	flags.BoolVar(&request.Stage, "stage", false, "check the change and write its files, for the next apply or boot")
	flags.BoolVar(&request.Drain, "drain", false, "drain the node first, and uncordon it afterwards")
	flags.BoolVar(&request.Force, "force", false, "go ahead although pods will be harmed, or the version skew policy broken")
	flags.BoolVar(&request.Overwrite, "overwrite", false, "set aside hand edits of the files that the change writes")
	tryFor := flags.Duration("try", 0, "go back after this `DURATION`, unless keelson confirm is run")
	drainTimeout := flags.Duration("drain-timeout", 5*time.Minute, "how long --drain may take")
	ifRevision := flags.Uint32("if-revision", 0, "refuse the change unless revision `N` is the active one")
	format, showSecrets := term.AddFormat(command, term.Text, term.JSON, term.YAML), term.AddShowSecrets(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		switch tries := flags.Changed("try"); {
		case tries && *tryFor <= 0 || *drainTimeout <= 0:
			return term.Usagef("a duration has to be positive, such as 5m")
		case request.Stage && (tries || request.Drain):
			return term.Usagef("--stage does not go with --try or --drain; give those when you apply the staged change")
		case flags.Changed("drain-timeout") && !request.Drain:
			return term.Usagef("--drain-timeout goes with --drain")
		case tries:
			request.TryFor = durationpb.New(*tryFor)
		}

		if request.ShowSecrets, request.DrainTimeout = *showSecrets, durationpb.New(*drainTimeout); flags.Changed("if-revision") {
			request.IfRevision = ifRevision
		}

		if err := fill(request, args); err != nil {
			return err
		}

		return c.with(command.Context(), func(agent *client.Client) error {
			outcome, err := follow(command.Context(), t, agent, request)
			if err != nil {
				return err
			}

			return printOutcome(t, format.Name, request.GetDryRun(), outcome)
		})
	}

	return command
}

// follow shows a change's progress, and returns its outcome.
func follow(ctx context.Context, t *term.Term, agent *client.Client, request *keelsonv1.ApplyRequest) (*keelsonv1.ApplyResponse, error) {
	progress, begun := term.Progress{Out: t.Err}, false
	defer progress.End()

	for response, err := range agent.Apply(ctx, request) {
		switch {
		case err != nil && begun && ctx.Err() != nil:
			return nil, errors.New("no longer waiting; the change goes on, and `keelson history` will show its outcome")
		case err != nil && begun:
			return nil, errors.New("the connection broke before the outcome came; `keelson history` shows whether the change was kept")
		case err != nil:
			return nil, err
		case response.GetOutcome() != keelsonv1.Outcome_OUTCOME_UNSPECIFIED:
			return response, nil
		}

		begun = response.GetStep() != "queue" && !request.GetDryRun()
		progress.Show(response.GetStep(), response.GetMessage())
	}

	return nil, errors.New("the agent gave no outcome; see `keelson history`")
}

func describeOutcome(r *keelsonv1.ApplyResponse) (text string, succeeded bool) {
	switch why := "\n  " + strings.ReplaceAll(r.GetMessage(), "\n", "\n  "); r.GetOutcome() {
	case keelsonv1.Outcome_OUTCOME_APPLIED:
		return fmt.Sprintf("Revision %d is active.", r.GetRevision()), true
	case keelsonv1.Outcome_OUTCOME_UNCHANGED:
		return fmt.Sprintf("Nothing has changed; revision %d stays active.", r.GetRevision()), true
	case keelsonv1.Outcome_OUTCOME_PLANNED:
		return "The change passes its checks. This was a dry run, and nothing has changed.", true
	case keelsonv1.Outcome_OUTCOME_STAGED:
		return "Staged. It becomes active at the next `keelson apply`, or the next boot.", true
	case keelsonv1.Outcome_OUTCOME_UNCONFIRMED:
		return fmt.Sprintf("Revision %d is active until %s. Run `keelson confirm` to keep it.", r.GetRevision(), localTime(r.GetConfirmBy().AsTime())), true
	case keelsonv1.Outcome_OUTCOME_PENDING:
		return "It does not work yet. With nothing to go back to, the agent keeps trying:" + why, false
	case keelsonv1.Outcome_OUTCOME_ROLLED_BACK:
		return fmt.Sprintf("Failed, and revision %d is active again:%s", r.GetRevision(), why), false
	case keelsonv1.Outcome_OUTCOME_REFUSED:
		return "Refused, and nothing has changed:" + why, false
	default:
		return "The agent gave an outcome that is newer than this keelson; `keelson history` shows what became of the change:" + why, false
	}
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func printOutcome(t *term.Term, format string, dryRun bool, response *keelsonv1.ApplyResponse) (failure error) {
	text, succeeded := describeOutcome(response)
	if !succeeded {
		failure = term.ErrReported
	}

	if format != term.Text {
		return cmp.Or(t.Message(format, response), failure)
	}

	if response.GetPlan() != nil && (dryRun || succeeded) {
		t.Plan(response.GetPlan())
	}

	for _, warning := range response.GetWarnings() {
		t.Err.Line(term.Yellow, "Warning: "+warning)
	}

	if succeeded {
		t.Printf("%s", text)
	} else {
		t.Err.Line(term.Red, text)
	}

	return failure
}

func confirm(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{Use: "confirm", Short: "Keep a change that was made with --try", Args: cobra.NoArgs}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		return c.with(command.Context(), func(agent *client.Client) error {
			response, err := agent.Confirm(command.Context())
			if err != nil {
				return err
			} else if format.Name != term.Text {
				return t.Message(format.Name, response)
			}

			t.Printf("Revision %d is kept.", response.GetRevision())

			return nil
		})
	}

	return command
}
