package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/cosi-project/runtime/pkg/safe"

	"github.com/keelson-project/keelson/internal/host"
	"github.com/keelson-project/keelson/internal/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/reconcile"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// check returns what speaks against the change, and whether that could go away with no edit.
// It asks the host and the kubelet only if that is pinned.
func (c *change) check(ctx context.Context, pinned bool) (curable bool, _ error) {
	planned, err := c.planOn(ctx, c.config, c.revision)
	if err != nil {
		return true, err
	}

	problems := slices.Concat(c.problems, planned.Problems)

	// A node that works may not be made to wait for a name or an address.
	if len(planned.Unmet) > 0 && c.works(ctx) {
		problems = append(problems, planned.Unmet...)
	}

	if err := c.judge(problems); err != nil || !pinned {
		// With no kubelet, the rules were those of a guessed version.
		return !pinned && c.problems.Err() == nil, err
	}

	// A node that has never run a kubelet loses nothing by taking a config that has to wait. Any other
	// keeps its revision until the host can be asked, as it cannot early in a boot.
	established := c.Supervisor.HasRun()

	switch awaits := planned.Spec.Awaits; {
	case established && len(planned.Unmet) > 0:
		return true, c.judge(append(problems, planned.Unmet...))
	case established && len(awaits) > 0:
		return true, reconcile.Waiting("%s, to check the change with", awaits[0])
	default:
		return c.checkOnHost(ctx, planned, problems, established)
	}
}

func (c *change) checkOnHost(ctx context.Context, planned plan.Plan, problems machineconfig.Problems, established bool) (curable bool, _ error) {
	if l, err := launch.New(planned.Spec, plan.KubeletSecrets(c.config), nil); err == nil && established {
		if err := c.Supervisor.Admit(ctx, l); err != nil {
			return false, reconcile.Invalid(fmt.Errorf("the kubelet could not start: it needs %w", err))
		}
	}

	if reflect.DeepEqual(c.spec(ctx), &planned.Spec) {
		return false, nil
	}

	if obstacles := c.Obstacles(planned.Spec, planned.Inputs.Profile.CgroupDriver); len(obstacles) > 0 {
		return !established, c.judge(plan.With(problems, c.config, obstacles))
	}

	findings, err := c.Kubelets.Vet(ctx, planned.Inputs, planned.Spec)

	return err != nil, cmp.Or(err, c.judge(plan.With(problems, c.config, findings)))
}

// judge keeps the warnings, and returns the errors.
func (c *change) judge(problems machineconfig.Problems) error {
	problems.Sort(c.revision.Layers)
	c.warnings = problems.Lines(machineconfig.Warning)

	if err := problems.Err(); err != nil {
		return reconcile.Invalid(err)
	}

	return nil
}

func (l *Loop) planOn(ctx context.Context, config *machineconfig.Config, r revision) (plan.Plan, error) {
	facts, err := host.Facts(ctx, l.Host, config)
	facts.Kubelet = r.Kubelet

	return plan.Make(config, facts), err
}

// PlanActive plans the active revision on today's facts. It may be called from any goroutine.
func (l *Loop) PlanActive(ctx context.Context) (*machineconfig.Config, plan.Plan, error) {
	active := l.active.Load()
	if active == nil {
		return nil, plan.Plan{}, errors.New("the node has no config yet")
	}

	loaded, problems := machineconfig.Load(active.Layers[0], active.Layers[1:]...)
	if err := problems.Err(); err != nil {
		return nil, plan.Plan{}, err
	}

	planned, err := l.planOn(ctx, loaded, *active)

	return loaded, planned, err
}

// works reports whether the active revision has a spec, or is about to get one.
func (l *Loop) works(ctx context.Context) bool {
	if l.spec(ctx) != nil && l.active.Load() != nil {
		return true
	}

	_, planned, err := l.PlanActive(ctx)

	return err == nil && len(planned.Unmet) == 0
}

func (l *Loop) spec(ctx context.Context) *k8s.KubeletSpecSpec {
	if found, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, l.State, k8s.KubeletSpecID); err == nil {
		return found.TypedSpec()
	}

	return nil
}

// Drift says how the disk differs from what runs, if it does. It may be called from any goroutine.
func (l *Loop) Drift(ctx context.Context) (files, kubelet string) {
	active := l.active.Load()
	if active == nil {
		return "", ""
	}

	if layers, _ := machineconfig.ReadDir(l.ConfigDir); !sameLayers(layers, active.Layers) {
		files = "the files in " + l.ConfigDir + " differ from the active revision; `keelson apply` tries them"
	}

	if l.Kubelets.Superseded(ctx, active.Kubelet) {
		kubelet = active.Kubelet.Source + " has been replaced since it was pinned; `keelson apply` takes the new kubelet"
	}

	return files, kubelet
}
