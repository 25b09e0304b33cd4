package node

import (
	"cmp"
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
		Short:   "List the revisions, or show what differs between two",
		Long:    "List the revisions. With one number, show what that revision changed; with two, what differs between them.",
		Example: "  keelson history\n  keelson history 7\n  keelson history 3 7",
		Args:    cobra.MaximumNArgs(2),
	}
	format, showSecrets := term.AddFormat(command, term.Text, term.JSON, term.YAML), term.AddShowSecrets(command)

	command.RunE = func(command *cobra.Command, args []string) error {
		numbers, err := revisionNumbers(args)
		if err != nil {
			return err
		}

		return c.with(command.Context(), func(agent *client.Client) error {
			if len(numbers) == 0 {
				response, err := agent.History(command.Context())
				if err != nil {
					return err
				}

				return printHistory(t, format.Name, response)
			}

			pair := append([]uint32{0}, numbers...)[len(numbers)-1:]

			response, err := agent.Diff(command.Context(), &keelsonv1.DiffRequest{From: pair[0], To: pair[1], ShowSecrets: *showSecrets})
			if err != nil {
				return err
			}

			return printDiff(t, format.Name, response)
		})
	}

	return command
}

func baseNames(paths []string) string {
	const most = 3

	if len(paths) <= most {
		return configdir.Short(paths)
	}

	return fmt.Sprintf("%d files", len(paths))
}

func printHistory(t *term.Term, format string, history *keelsonv1.HistoryResponse) error {
	if format != term.Text {
		return t.Message(format, history)
	} else if len(history.GetRevisions()) == 0 {
		t.Notef("There is no revision yet; `keelson status` says what the node waits for.")

		return nil
	}

	rows := [][]string{{"REVISION", "STATE", "TIME", "AUTHOR", "CAUSE", "KUBELET", "CHANGED", "REASON"}}

	for _, r := range history.GetRevisions() {
		row := []string{fmt.Sprint(r.GetNumber()), r.GetState(), "", r.GetAuthor(), r.GetCause(), r.GetKubeletVersion(), baseNames(r.GetChanged())}
		if r.GetTime() != nil {
			row[2] = localTime(r.GetTime().AsTime())
		}

		rows = append(rows, append(xslices.Map(row, func(cell string) string { return cmp.Or(cell, "-") }), r.GetReason()))
	}

	(&term.Table{Out: t.Out}).Print(rows...)

	return nil
}

func printDiff(t *term.Term, format string, diff *keelsonv1.DiffResponse) error {
	if format != term.Text {
		return t.Message(format, diff)
	}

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

	return nil
}
