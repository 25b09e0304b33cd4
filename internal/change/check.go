package change

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/cosi-project/runtime/pkg/safe"

	"github.com/keelson-project/keelson/internal/host"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// plan holds the config against the rules and this host.
func (c *change) plan(ctx context.Context, active *revision) (plan.Plan, machineconfig.Problems, error) {
	planned, err := c.planOn(ctx, c.config, c.revision)
	problems := slices.Concat(c.problems, planned.Problems)

	// A node that has nothing to lose may wait for a name or an address; one that works may not be made to.
	if err == nil && len(planned.Unmet) > 0 && active != nil && c.works(ctx) {
		problems = append(problems, planned.Unmet...)
	}

	return planned, problems, err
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
	if l.spec(ctx) != nil {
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

// vet adds the host's verdict and then the kubelet's own, unless the spec is the one in force.
// blocked is set if the host stands in the way, which may yet be mended.
func (c *change) vet(ctx context.Context, planned plan.Plan, problems machineconfig.Problems) (_ machineconfig.Problems, blocked bool, _ error) {
	if reflect.DeepEqual(c.spec(ctx), &planned.Spec) {
		return problems, false, nil
	}

	if obstacles := c.Obstacles(planned.Spec, planned.Inputs.Profile.CgroupDriver); len(obstacles) > 0 {
		return plan.With(problems, c.config, obstacles), true, nil
	}

	findings, err := c.Kubelets.Vet(ctx, planned.Inputs, planned.Spec)

	return plan.With(problems, c.config, findings), false, err
}

// verdict is what the checks make of a change.
type verdict struct {
	// invalid holds the errors, if there are any.
	invalid error
	// curable is set if they could go away with no edit.
	curable bool
}

// check holds the change against the rules, and if its kubelet is pinned, against the host and that kubelet.
func (c *change) check(ctx context.Context, active *revision, pinned bool) (verdict, error) {
	planned, problems, err := c.plan(ctx, active)

	blocked := false
	if err == nil && problems.Err() == nil && pinned {
		problems, blocked, err = c.vet(ctx, planned, problems)
	}

	problems.Sort(c.revision.Layers)
	c.warnings = problems.Lines(machineconfig.Warning)

	// With no kubelet, the rules were those of a guessed version. And a node with no config yet
	// loses nothing by waiting for its host.
	return verdict{problems.Err(), !pinned && c.problems.Err() == nil || blocked && active == nil}, err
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
