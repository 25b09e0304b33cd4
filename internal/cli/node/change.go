package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/offline"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func apply(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "apply [-f CONFIG]",
		Short: "Apply a config, or the node's own config directory",
		Long: "Apply a config as one new revision. Without -f, the node reads its own config directory.\n" +
			"If the kubelet on the host was upgraded, the new one replaces the pinned kubelet, unless it was rolled back." + exitHelp,
		Example: "  keelson apply\n  keelson apply -f ./node-a --dry-run\n  keelson apply -f worker.yaml --try 5m",
		Args:    cobra.NoArgs,
	}
	file := command.Flags().StringP("file", "f", "", "the `CONFIG`: a directory replaces the base config and all patches; a file or - replaces only the base config")
	upgrade := command.Flags().Bool("upgrade-kubelet", false, "switch to the installed kubelet even if it was rolled back")

	return changeCommand(t, c, command, func(request *keelsonv1.ApplyRequest, _ []string) error {
		request.UpgradeKubelet = *upgrade

		if !command.Flags().Changed("file") {
			return nil
		} else if *file == "" {
			return term.Usagef("-f is empty; name a config, or omit -f to apply the node's own config directory")
		}

		layers, err := offline.ReadConfig(t, *file)
		if err != nil {
			return err
		} else if len(bytes.TrimSpace(layers[0].Data)) == 0 {
			return errors.New(layers[0].Name + " is empty, so nothing was sent; check the export or template that wrote it")
		}

		config := &keelsonv1.Config{Base: layers[0].Data, KeepPatches: !offline.IsDir(*file)}
		for _, patch := range layers[1:] {
			config.Patches = append(config.Patches, &keelsonv1.File{Name: filepath.Base(patch.Name), Content: patch.Data})
		}

		request.Change = &keelsonv1.ApplyRequest_Config{Config: config}

		return nil
	})
}

func patch(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:     "patch --name NAME (-p PATCH | --delete)",
		Short:   "Write or delete one of the node's patches",
		Long:    "Write or delete patches/NAME.yaml, on top of the active revision." + exitHelp,
		Example: "  keelson patch --name pods -p 'machine: {kubelet: {extraConfig: {maxPods: 200}}}'\n  keelson patch --name pods --delete",
		Args:    cobra.NoArgs,
	}
	name := command.Flags().String("name", "", "the patch's `NAME`; patches apply in the order of their names")
	arguments := command.Flags().StringArrayP("patch", "p", nil, "a `PATCH`: @FILE, a file, a directory, - or inline YAML; can be repeated")
	remove := command.Flags().Bool("delete", false, "delete the patch")

	return changeCommand(t, c, command, func(request *keelsonv1.ApplyRequest, _ []string) error {
		if *name == "" || *remove == (len(*arguments) > 0) {
			return term.Usagef("give --name, and either -p or --delete")
		} else if !utf8.ValidString(*name) {
			return term.Usagef("--name is not UTF-8")
		}

		layers, err := offline.ReadPatches(t, *arguments)
		if err != nil {
			return err
		}

		content, err := concatenate(layers)
		if err == nil && !*remove && len(bytes.TrimSpace(content)) == 0 {
			err = errors.New("the patch is empty; to remove one, use --delete")
		}

		request.Change = &keelsonv1.ApplyRequest_Patch{Patch: &keelsonv1.Patch{Name: *name, Content: content, Delete: *remove}}

		return err
	})
}

// concatenate combines several patches into one file, as separate YAML documents.
func concatenate(layers []machineconfig.Layer) ([]byte, error) {
	if len(layers) == 1 {
		return layers[0].Data, nil
	}

	var texts [][]byte

	for _, layer := range layers {
		if !utf8.Valid(layer.Data) || bytes.ContainsRune(layer.Data, 0) {
			return nil, errors.New(layer.Name + " is not UTF-8, so it cannot share a file with other patches; give it its own --name")
		}

		texts = append(texts, append(bytes.TrimSuffix(bytes.TrimPrefix(layer.Data, []byte("\ufeff")), []byte("\n")), '\n'))
	}

	return bytes.Join(texts, []byte("---\n")), nil
}

func rollback(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback [REVISION]",
		Short: "Roll back to an earlier revision's files and kubelet",
		Long: "Create a new revision with the files and kubelet of an earlier one. The default is the revision before the active one.\n" +
			"During a probation or a --try, this rolls back immediately." + exitHelp,
		Args: cobra.MaximumNArgs(1),
	}

	return changeCommand(t, c, command, func(request *keelsonv1.ApplyRequest, args []string) error {
		numbers, err := revisionNumbers(args)
		request.Change = &keelsonv1.ApplyRequest_Rollback{Rollback: &keelsonv1.Rollback{Revision: append(numbers, 0)[0]}}

		return err
	})
}

func revisionNumbers(args []string) (numbers []uint32, _ error) {
	for _, arg := range args {
		number, err := strconv.ParseUint(arg, 10, 32)
		if err != nil || number == 0 {
			return nil, term.Usagef("%q is not a revision number; `keelson history` lists them", arg)
		}

		numbers = append(numbers, uint32(number))
	}

	return numbers, nil
}

const exitHelp = "\nThe command waits for the outcome. It exits with 1 if the change was refused, was rolled back, or is still pending."

// changeCommand adds the flags and the behaviour that apply, patch and rollback share. fill sets the change itself.
func changeCommand(t *term.Term, c *Connection, command *cobra.Command, fill func(*keelsonv1.ApplyRequest, []string) error) *cobra.Command {
	request, flags := &keelsonv1.ApplyRequest{}, command.Flags()
	flags.BoolVar(&request.DryRun, "dry-run", false, "check the change and show what it would do, but change nothing")
	flags.BoolVar(&request.Stage, "stage", false, "check the change and write its files, but activate it only at the next apply or boot")
	flags.BoolVar(&request.Drain, "drain", false, "drain the node first if the kubelet will restart or pods would be harmed, and uncordon it afterwards")
	flags.BoolVar(&request.Force, "force", false, "apply the change even if it harms pods, has a risky setting, or violates the version skew policy")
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
	summaries := map[keelsonv1.Outcome]string{
		keelsonv1.Outcome_OUTCOME_APPLIED:     fmt.Sprintf("Revision %d is active.", r.GetRevision()),
		keelsonv1.Outcome_OUTCOME_UNCHANGED:   fmt.Sprintf("Nothing has changed; revision %d stays active.", r.GetRevision()),
		keelsonv1.Outcome_OUTCOME_PLANNED:     "The change passes its checks. This was a dry run, and nothing has changed.",
		keelsonv1.Outcome_OUTCOME_STAGED:      "Staged. It becomes active at the next `keelson apply`, or the next boot.",
		keelsonv1.Outcome_OUTCOME_UNCONFIRMED: fmt.Sprintf("Revision %d is active until %s. Run `keelson confirm` to keep it.", r.GetRevision(), localTime(r.GetConfirmBy().AsTime())),
		keelsonv1.Outcome_OUTCOME_PENDING:     "It does not work yet. There is no revision to roll back to, so the agent keeps trying:",
		keelsonv1.Outcome_OUTCOME_ROLLED_BACK: fmt.Sprintf("Failed, and revision %d is active again:", r.GetRevision()),
		keelsonv1.Outcome_OUTCOME_REFUSED:     "Refused, and nothing has changed:",
	}

	return cmp.Or(summaries[r.GetOutcome()], "This version of keelson does not know the outcome that the agent reported; see `keelson history`:")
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
