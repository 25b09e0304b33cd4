package node

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/siderolabs/gen/xslices"
	"github.com/spf13/cobra"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/pkg/client"
)

func history(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:     "history [[FROM] TO]",
		Short:   "List the revisions, or show the difference between two",
		Long:    "List the revisions. With one number, show what that revision changed; with two, show the difference between them.",
		Example: "  keelson history\n  keelson history 7\n  keelson history 3 7",
		Args:    cobra.MaximumNArgs(2),
	}
	format, showSecrets := term.AddFormat(command, term.Text, term.JSON, term.YAML), term.AddShowSecrets(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		numbers, err := revisionNumbers(args)
		if err != nil {
			return err
		}

		if len(numbers) == 0 {
			return show(command.Context(), t, c, format.Name, (*client.Client).History, func(r *keelsonv1.HistoryResponse) { printHistory(t, r) })
		}

		request := &keelsonv1.DiffRequest{To: numbers[len(numbers)-1], ShowSecrets: *showSecrets}
		if len(numbers) == 2 {
			request.From = numbers[0]
		}

		diff := func(agent *client.Client, ctx context.Context) (*keelsonv1.DiffResponse, error) {
			return agent.Diff(ctx, request)
		}

		return show(command.Context(), t, c, format.Name, diff, func(r *keelsonv1.DiffResponse) { printDiff(t, r) })
	}

	return command
}

func summarizeFiles(paths []string) string {
	const maxNames = 3

	if len(paths) <= maxNames {
		return configdir.BaseNames(paths)
	}

	return fmt.Sprintf("%d files", len(paths))
}

func printHistory(t *term.Term, history *keelsonv1.HistoryResponse) {
	if len(history.GetRevisions()) == 0 {
		t.Notef("There is no revision yet; `keelson status` shows what the node is waiting for.")

		return
	}

	rows := [][]string{{"REVISION", "STATE", "TIME", "AUTHOR", "CAUSE", "KUBELET", "CHANGED", "REASON"}}

	for _, r := range history.GetRevisions() {
		row := []string{fmt.Sprint(r.GetNumber()), r.GetState(), "", r.GetAuthor(), r.GetCause(), r.GetKubeletVersion(), summarizeFiles(r.GetChanged())}
		if r.GetTime() != nil {
			row[2] = localTime(r.GetTime().AsTime())
		}

		rows = append(rows, append(xslices.Map(row, func(cell string) string { return cmp.Or(cell, "-") }), r.GetReason()))
	}

	(&term.Table{Out: t.Out}).Print(rows...)
}

func printDiff(t *term.Term, diff *keelsonv1.DiffResponse) {
	if files := diff.GetPlan().GetFiles(); len(files) > 0 {
		t.Printf("Files that differ: %s\n", strings.Join(files, ", "))
	}

	for line := range strings.Lines(diff.GetConfig()) {
		t.Out.Line(map[byte]term.Colour{'+': term.Green, '-': term.Red, '@': term.Blue}[line[0]], strings.TrimSuffix(line, "\n"))
	}

	if diff.GetConfig() != "" {
		t.Printf("")
	}

	t.Plan(diff.GetPlan())
}
