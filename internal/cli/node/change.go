package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
)

const exitHelp = "\nThe command waits for the outcome. It exits with 1 if the change was refused, was rolled back, or is still pending."

// changeCommand adds the flags and the behaviour that apply, patch and rollback share. fill sets the change itself.
func changeCommand(t *term.Term, c *Connection, command *cobra.Command, fill func(*keelsonv1.ApplyRequest, []string) error) *cobra.Command {
	request, flags := &keelsonv1.ApplyRequest{}, command.Flags()
	flags.BoolVar(&request.DryRun, "dry-run", false, "check the change and show its plan, but change nothing")
	flags.BoolVar(&request.Stage, "stage", false, "check the change and write its files, but activate it only at the next apply or boot")
	flags.BoolVar(&request.Drain, "drain", false, "drain the node first, and uncordon it afterwards")
	flags.BoolVar(&request.Force, "force", false, "apply the change even if it harms pods or violates the version skew policy")
	flags.BoolVar(&request.Overwrite, "overwrite", false, "back up and replace files that were edited by hand")
	tryFor := flags.Duration("try", 0, "roll back after this `DURATION`, unless keelson confirm is run")
	drainTimeout := flags.Duration("drain-timeout", 5*time.Minute, "how long --drain may take")
	ifRevision := flags.Uint32("if-revision", 0, "refuse the change unless revision `N` is active")
	format, showSecrets := term.AddFormat(command, term.Text, term.JSON, term.YAML), term.AddShowSecrets(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		switch try := flags.Changed("try"); {
		case try && *tryFor <= 0 || *drainTimeout <= 0:
			return term.Usagef("a duration must be positive, such as 5m")
		case request.Stage && (try || request.Drain):
			return term.Usagef("--stage cannot be combined with --try or --drain; use those when you apply the staged change")
		case flags.Changed("drain-timeout") && !request.Drain:
			return term.Usagef("--drain-timeout requires --drain")
		case try:
			request.TryFor = durationpb.New(*tryFor)
		}

		request.ShowSecrets, request.DrainTimeout = *showSecrets, durationpb.New(*drainTimeout)
		if flags.Changed("if-revision") {
			request.IfRevision = ifRevision
		}

		if err := fill(request, args); err != nil {
			return err
		}

		return c.with(command.Context(), func(agent *client.Client) error { return runChange(command.Context(), t, agent, request, format.Name) })
	}

	return command
}

func runChange(ctx context.Context, t *term.Term, agent *client.Client, request *keelsonv1.ApplyRequest, format string) error {
	outcome, steps, err := follow(t, agent.Apply(ctx, request))
	started := !request.GetDryRun() && slices.ContainsFunc(steps, func(step string) bool { return step != "queue" })

	switch {
	case err != nil && started && ctx.Err() != nil:
		return errors.New("no longer waiting; the change continues, and `keelson history` will show its outcome")
	case err != nil && started:
		return errors.New("the connection broke before the change finished; `keelson history` shows whether it was kept")
	case err != nil:
		return err
	}

	if format == term.Text && outcome.GetPlan() != nil && (request.GetDryRun() || succeeded(outcome)) {
		t.Plan(outcome.GetPlan())
	}

	return printOutcome(t, format, outcome, describeChange(outcome))
}

func describeChange(r *keelsonv1.ApplyResponse) string {
	switch r.GetOutcome() {
	case keelsonv1.Outcome_OUTCOME_APPLIED:
		return fmt.Sprintf("Revision %d is active.", r.GetRevision())
	case keelsonv1.Outcome_OUTCOME_UNCHANGED:
		return fmt.Sprintf("Nothing has changed; revision %d stays active.", r.GetRevision())
	case keelsonv1.Outcome_OUTCOME_PLANNED:
		return "The change passes its checks. This was a dry run, and nothing has changed."
	case keelsonv1.Outcome_OUTCOME_STAGED:
		return "Staged. It becomes active at the next `keelson apply`, or the next boot."
	case keelsonv1.Outcome_OUTCOME_UNCONFIRMED:
		return fmt.Sprintf("Revision %d is active until %s. Run `keelson confirm` to keep it.", r.GetRevision(), localTime(r.GetConfirmBy().AsTime()))
	case keelsonv1.Outcome_OUTCOME_PENDING:
		return "It does not work yet. There is no revision to roll back to, so the agent keeps trying:"
	case keelsonv1.Outcome_OUTCOME_ROLLED_BACK:
		return fmt.Sprintf("Failed, and revision %d is active again:", r.GetRevision())
	case keelsonv1.Outcome_OUTCOME_REFUSED:
		return "Refused, and nothing has changed:"
	default:
		return "This version of keelson does not know the outcome that the agent reported; see `keelson history`:"
	}
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func confirm(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{Use: "confirm", Short: "Keep a change that was made with --try", Args: cobra.NoArgs}
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		return show(command.Context(), t, c, format.Name, (*client.Client).Confirm, func(r *keelsonv1.ConfirmResponse) {
			t.Printf("Revision %d is kept.", r.GetRevision())
		})
	}

	return command
}
