package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/cli/offline"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// chooseTarget picks what to check the host against: the given config, else the agent's KubeletSpec,
// else the config directory, else the defaults. It prints its choice, and why it fell back.
func chooseTarget(ctx context.Context, t *term.Term, c *Connection, file string) (doctor.Target, error) {
	const configDir, configFile = "/etc/keelson", "/etc/keelson/config.yaml"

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
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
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
	if deadline, _ := ctx.Deadline(); time.Until(deadline) <= 0 {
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
