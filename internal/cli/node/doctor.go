package node

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/cli/offline"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/doctor"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func checkHost(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host can run the kubelet, and say how to fix it",
		Long:  "Check that this host can run the kubelet. It changes nothing, and needs neither keelsond nor a config.\nWith --node, it shows what that node's agent found last.\nThe exit code is 1 if a check failed.",
		Args:  cobra.NoArgs,
	}
	file := command.Flags().StringP("file", "f", "", "check for this `CONFIG`: a file, a config directory, or - for standard input (default: the node's)")
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case c.remote() && *file != "":
			return term.Usagef("-f checks the host that this runs on; to check a node for a config, run it there")
		case c.remote():
			return c.with(command.Context(), func(agent *client.Client) error { return printChecks(command.Context(), t, format.Name, agent) })
		case goruntime.GOOS != "linux":
			return errors.New("doctor checks the host that it runs on, and is for Linux nodes; run it there, or give --node")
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

	t.Notef("This is what the node's agent found last; `keelson doctor` on the node checks anew.")

	return printOutcomes(t, format, outcomes)
}

// chooseTarget says which kubelet it has chosen, and why not a better one.
func chooseTarget(ctx context.Context, t *term.Term, c *Connection, file string) (doctor.Target, error) {
	const configDir = "/etc/keelson"

	if file != "" {
		target, err := planFile(ctx, t, file)
		if err == nil {
			t.Notef("Checking for the config in %s.", file)
		}

		return target, err
	}

	target, agentErr := c.target(ctx)
	if agentErr == nil {
		t.Notef("Checking for the node's KubeletSpec.")

		return target, nil
	}

	target, configErr := planFile(ctx, t, configDir)
	if configErr == nil {
		t.Notef("Checking for the config in %s, since %v.", configDir, gist(agentErr))

		return target, nil
	}

	t.Notef("Checking for the defaults, since %v, and %v.", gist(agentErr), gist(configErr))

	return doctor.Plan(ctx, plan.EmptyConfig())
}

// gist drops an error's details and advice, which are for those who cannot go on without it.
func gist(err error) string {
	if errors.Is(err, errNotRunning) {
		return errNotRunning.Error()
	}

	first, _, _ := strings.Cut(strings.ReplaceAll(err.Error(), "\n", ";"), ";")

	return strings.TrimSuffix(first, ":")
}

// target asks the agent, but not for long: one that hangs is a reason to call the doctor.
func (c *Connection) target(ctx context.Context) (target doctor.Target, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()

	err = c.with(ctx, func(agent *client.Client) error {
		spec, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, agent.State(), k8s.KubeletSpecID)
		if state.IsNotFoundError(err) {
			return errors.New("keelsond has no KubeletSpec yet")
		} else if err != nil {
			return err
		}

		target.Spec = *spec.TypedSpec()

		if secrets, err := safe.StateGetByID[*k8s.KubeletSecrets](ctx, agent.State(), k8s.KubeletSecretsID); err == nil {
			target.Secrets = *secrets.TypedSpec()
		}

		if service, err := safe.StateGetByID[*runtime.Service](ctx, agent.State(), runtime.KubeletServiceID); err == nil {
			target.Service = *service.TypedSpec()
		}

		return nil
	})
	if deadline, _ := ctx.Deadline(); time.Until(deadline) <= 0 {
		err = errors.New("keelsond does not answer")
	}

	return target, err
}

func planFile(ctx context.Context, t *term.Term, name string) (doctor.Target, error) {
	layers, err := offline.ReadConfig(t, name)
	if err != nil {
		return doctor.Target{}, err
	}

	target, err := doctor.Plan(ctx, layers...)
	if err != nil {
		return target, fmt.Errorf("the config in %s cannot be used:\n%w", name, err)
	}

	return target, nil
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
		if rows = append(rows, row{o.Name, o.Result, o.Message, o.Fix}); o.Result == host.CheckFailed {
			failed = term.ErrReported
		}
	}

	if format != term.Text {
		if err := t.Value(format, map[string][]row{"checks": rows}); err != nil {
			return err
		}

		return failed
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
