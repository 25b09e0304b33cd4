package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	goruntime "runtime"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/cli/offline"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func checkHost(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host can run the kubelet, and suggest fixes",
		Long: "Check that this host can run the kubelet. Without --canary it changes nothing, and needs neither keelsond nor a config.\n" +
			"With --node, it shows the latest results of that node's agent.\nThe exit code is 1 if a check failed or timed out.",
		Args: cobra.NoArgs,
	}
	file := command.Flags().StringP("file", "f", "", "check the host against this `CONFIG`: a file, a config directory, or - for standard input (default: the node's)")
	canary := command.Flags().Bool("canary", false, "also have the agent run the node checks of a probation, which start a canary pod")
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case c.remote() && *file != "":
			return term.Usagef("-f works only on the local host; to check another node against a config, run doctor there")
		case *canary && *file != "":
			return term.Usagef("--canary tests the config that the node runs, so it cannot be combined with -f")
		case !c.remote() && goruntime.GOOS != "linux":
			return errors.New("doctor checks the local host, which must be Linux; run it on the node, or give --node")
		}

		outcomes, err := hostOutcomes(command.Context(), t, c, *file, configDir)
		if err != nil {
			return err
		}

		if *canary {
			var more []doctor.Outcome

			more, err = nodeOutcomes(command.Context(), c)
			outcomes = append(outcomes, more...)
		}

		// The host checks may say why the node checks could not run.
		return cmp.Or(err, printOutcomes(t, format.Name, outcomes))
	}

	return command
}

func hostOutcomes(ctx context.Context, t *term.Term, c *Connection, file, configDir string) (outcomes []doctor.Outcome, _ error) {
	if !c.remote() {
		target, err := chooseTarget(ctx, t, c, file, configDir)
		if err != nil {
			return nil, err
		}

		return doctor.Run(ctx, target)
	}

	err := c.with(ctx, func(agent *client.Client) error {
		checks, err := safe.StateListAll[*host.HostCheck](ctx, agent.State())
		if err != nil {
			return err
		} else if checks.Len() == 0 {
			return errors.New("the agent has not checked its host yet; try again in a moment")
		}

		for check := range checks.All() {
			outcomes = append(outcomes, doctor.Outcome{Name: check.Metadata().ID(), HostCheckSpec: *check.TypedSpec()})
		}

		t.Notef("These are the agent's latest results; run `keelson doctor` on the node to check again.")

		return nil
	})

	return outcomes, err
}

func nodeOutcomes(ctx context.Context, c *Connection) (outcomes []doctor.Outcome, _ error) {
	err := c.with(ctx, func(agent *client.Client) error {
		response, err := agent.CheckNode(ctx)
		for _, check := range response.GetChecks() {
			outcomes = append(outcomes, doctor.Outcome{Name: check.GetName(), HostCheckSpec: host.HostCheckSpec{Result: host.CheckResult(check.GetResult()), Message: check.GetMessage()}})
		}

		return err
	})

	return outcomes, err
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

		if o.Result == host.CheckFailed || o.Result == host.CheckUnknown {
			failed = term.ErrReported
		}
	}

	if format != term.Text {
		return cmp.Or(t.Value(format, map[string][]row{"checks": rows}), failed)
	}

	colours := map[host.CheckResult]term.Colour{host.CheckSkipped: term.Blue, host.CheckUnknown: term.Yellow, host.CheckWarning: term.Yellow, host.CheckFailed: term.Red}

	for _, r := range rows {
		t.Out.Line(colours[r.Result], fmt.Sprintf("%-8s %-21s %s", r.Result, r.Name, strings.ReplaceAll(r.Message, "\n", " ")))

		if r.Fix != "" {
			t.Printf("%30s fix: %s", "", r.Fix)
		}
	}

	return failed
}

// chooseTarget picks what to check the host against: the given config, else the agent's KubeletSpec,
// else the config directory, else the defaults. It prints its choice, and why it fell back.
func chooseTarget(ctx context.Context, t *term.Term, c *Connection, file, configDir string) (doctor.Target, error) {
	configFile := configDir + "/config.yaml"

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
		t.Notef("Checking for the config in %s, since %s.", configDir, summary(agentErr))

		return target, nil
	}

	// A host without a config is normal here, so that error needs no remedy.
	if _, err := os.Stat(configFile); errors.Is(err, fs.ErrNotExist) {
		configErr = errors.New("there is no " + configFile)
	}

	t.Notef("Checking for the defaults, since %s, and %s.", summary(agentErr), indent(configErr.Error()))

	return doctor.Plan(ctx, plan.EmptyConfig())
}

// summary omits the advice to start keelsond, since doctor is often run before that.
func summary(err error) string {
	if errors.Is(err, errNotRunning) {
		return errNotRunning.Error()
	}

	return "keelsond gave no KubeletSpec (" + err.Error() + ")"
}

// target asks the agent with a short timeout, since a hung agent is a reason to run doctor.
func (c *Connection) target(ctx context.Context) (target doctor.Target, err error) {
	ctx, cancel := clock.WithTimeout(ctx, 2*time.Second)
	defer cancel()

	err = c.with(ctx, func(agent *client.Client) error {
		spec, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, agent.State(), k8s.KubeletSpecID)
		if state.IsNotFoundError(err) {
			return errors.New("it has none yet")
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
	if deadline, has := ctx.Deadline(); ctx.Err() != nil || has && time.Until(deadline) <= 0 {
		err = errors.New("it does not answer")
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
