package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"strings"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/host"
)

func checkHost(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host can run the kubelet, and suggest fixes",
		Long:  "Check that this host can run the kubelet. It changes nothing, and needs neither keelsond nor a config.\nWith --node, it shows the latest results of that node's agent.\nThe exit code is 1 if a check failed.",
		Args:  cobra.NoArgs,
	}
	file := command.Flags().StringP("file", "f", "", "check the host against this `CONFIG`: a file, a config directory, or - for standard input (default: the node's)")
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case c.remote() && *file != "":
			return term.Usagef("-f works only on the local host; to check another node against a config, run doctor there")
		case c.remote():
			return c.with(command.Context(), func(agent *client.Client) error { return printChecks(command.Context(), t, format.Name, agent) })
		case goruntime.GOOS != "linux":
			return errors.New("doctor checks the local host, which must be Linux; run it on the node, or give --node")
		}

		target, err := chooseTarget(command.Context(), t, c, *file)
		if err != nil {
			return err
		}

		outcomes, err := doctor.Run(command.Context(), target)
		if err != nil {
			return err
		}

		return printOutcomes(t, format.Name, outcomes)
	}

	return command
}

func printChecks(ctx context.Context, t *term.Term, format string, agent *client.Client) error {
	checks, err := safe.StateListAll[*host.HostCheck](ctx, agent.State())
	if err != nil {
		return err
	} else if checks.Len() == 0 {
		return errors.New("the agent has not checked its host yet; try again in a moment")
	}

	var outcomes []doctor.Outcome
	for check := range checks.All() {
		outcomes = append(outcomes, doctor.Outcome{Name: check.Metadata().ID(), HostCheckSpec: *check.TypedSpec()})
	}

	t.Notef("These are the agent's latest results; run `keelson doctor` on the node to check again.")

	return printOutcomes(t, format, outcomes)
}

func printOutcomes(t *term.Term, format string, outcomes []doctor.Outcome) error {
	type row struct {
		Name    string           `json:"name"`
		Result  host.CheckResult `json:"result"`
		Message string           `json:"message"`
		Fix     string           `json:"fix"`
	}

	var (
		rows   []row
		failed error
	)

	for _, o := range outcomes {
		rows = append(rows, row{o.Name, o.Result, o.Message, o.Fix})

		if o.Result == host.CheckFailed {
			failed = term.ErrReported
		}
	}

	if format != term.Text {
		return cmp.Or(t.Value(format, map[string][]row{"checks": rows}), failed)
	}

	colours := map[host.CheckResult]term.Colour{host.CheckSkipped: term.Blue, host.CheckWarning: term.Yellow, host.CheckFailed: term.Red}

	for _, r := range rows {
		t.Out.Line(colours[r.Result], fmt.Sprintf("%-8s %-21s %s", r.Result, r.Name, strings.ReplaceAll(r.Message, "\n", " ")))

		if r.Fix != "" {
			t.Printf("%30s fix: %s", "", r.Fix)
		}
	}

	return failed
}
