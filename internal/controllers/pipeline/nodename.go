package pipeline

import (
	"cmp"
	"context"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Nodename makes the node's name from the config and the Hostname.
func Nodename(configs *ConfigReader) controller.Controller {
	return &reconcile.Controller{
		ID:           "k8s.NodenameController",
		In:           []controller.Input{reconcile.Input[*config.MachineConfig](), reconcile.Input[*host.Hostname]()},
		Out:          []controller.Output{reconcile.Output[*k8s.Nodename]()},
		ClearOnReset: true,
		Step:         configs.nodenameStep,
	}
}

func (r *ConfigReader) nodenameStep(ctx context.Context, step *reconcile.Step) error {
	c, active, err := r.Read(ctx, step)
	if err != nil {
		return err
	}

	var facts host.HostnameSpec

	if c.Node.Hostname == "" {
		hostname, err := reconcile.Get[*host.Hostname](ctx, step, host.HostnameID)
		if err != nil {
			return err
		}

		facts = *hostname.TypedSpec()
		facts.JoinedAs = cmp.Or(active.Restored.Hostname, facts.JoinedAs)
	}

	name, problems := plan.Nodename(c, facts)
	step.Warn(withoutPositions(problems).Lines(machineconfig.SeverityWarning)...)

	switch err := problems.Err(); {
	case err == nil:
		return reconcile.Put(ctx, step, k8s.NewNodename(name))
	case c.Node.Hostname == "":
		return reconcile.Waiting("a hostname: %v", err)
	default:
		return reconcile.Invalid(err)
	}
}
