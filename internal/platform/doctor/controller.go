package doctor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// ControllerName names the controller that publishes the HostChecks.
const ControllerName = "host.CheckController"

const (
	// afterChange keeps the checks out of the way of the restart that a change causes, and makes
	// one round of a burst of changes.
	afterChange  = 500 * time.Millisecond
	whileFailing = 3 * time.Second
	whileWell    = 5 * time.Minute
)

// Controller publishes the checks. No other controller reads them.
func Controller() controller.Controller {
	on := thisHost()
	unpinned := func(context.Context, *machineconfig.Config) string { return "" }

	return newController(allChecks(), func(ctx context.Context) (Target, error) { return planOn(ctx, on, unpinned, plan.EmptyConfig()) })
}

func newController(checks []*check, defaults func(context.Context) (Target, error)) controller.Controller {
	r := &rounds{checks: checks, defaults: defaults, results: map[string]host.HostCheckSpec{}}

	return &reconcile.Controller{
		ID:   ControllerName,
		In:   []controller.Input{reconcile.Input[*k8s.KubeletSpec](), reconcile.Input[*k8s.KubeletSecrets](), reconcile.Input[*runtime.Service]()},
		Out:  []controller.Output{reconcile.Output[*host.HostCheck]()},
		Step: r.step,
	}
}

// alarm is the time for something to be done, or zero.
type alarm struct{ time.Time }

// within never puts it off.
func (a *alarm) within(delay time.Duration) {
	if at := time.Now().Add(delay); a.IsZero() || at.Before(a.Time) {
		a.Time = at
	}
}

// rang clears an alarm whose time has come.
func (a *alarm) rang() bool {
	if a.IsZero() || time.Now().Before(a.Time) {
		return false
	}

	*a = alarm{}

	return true
}

// rounds decides which checks are made when.
type rounds struct {
	checks   []*check
	defaults func(context.Context) (Target, error)

	target  *Target
	results map[string]host.HostCheckSpec
	// The alarms are for all checks, for the local ones, and for those that are not ok.
	all, local, unwell alarm
}

func (r *rounds) step(ctx context.Context, step *reconcile.Step) error {
	if err := r.readInputs(ctx, step); err != nil {
		return err
	}

	if due := r.due(); len(due) > 0 {
		// Checks that cannot be made are no reason to call the node unwell.
		if err := r.publish(ctx, step, due); err != nil {
			step.Warn(fmt.Sprintf("the host was not checked: %v", err))
			r.all.within(whileFailing)
		}
	}

	r.local.within(whileWell)

	for _, c := range r.checks {
		if result := r.results[c.name]; result.Result == host.CheckFailed {
			step.Warn(Warning(c.name, result))
			r.unwell.within(whileFailing)
		}
	}

	for _, a := range []alarm{r.all, r.local, r.unwell} {
		if !a.IsZero() {
			step.After(time.Until(a.Time))
		}
	}

	return nil
}

// readInputs ignores revisions: one that changes nothing for the kubelet is no cause for a round.
func (r *rounds) readInputs(ctx context.Context, step *reconcile.Step) error {
	spec, hasSpec, specErr := reconcile.Peek[*k8s.KubeletSpec](ctx, step, k8s.KubeletSpecID)
	secrets, hasSecrets, secretsErr := reconcile.Peek[*k8s.KubeletSecrets](ctx, step, k8s.KubeletSecretsID)
	service, hasService, serviceErr := reconcile.Peek[*runtime.Service](ctx, step, runtime.KubeletServiceID)

	if err := errors.Join(specErr, secretsErr, serviceErr); err != nil {
		return err
	}

	var now Target

	if hasSpec {
		now.Spec = *spec.TypedSpec()
	}

	if hasSecrets {
		now.Secrets = *secrets.TypedSpec()
	}

	if hasService {
		now.Service = *service.TypedSpec()
	}

	if r.target == nil || r.target.Secrets != now.Secrets || !reflect.DeepEqual(r.target.Spec, now.Spec) {
		r.all.within(afterChange)
	} else if !reflect.DeepEqual(r.target.Service, now.Service) {
		r.local.within(afterChange)
	}

	r.target = &now

	return nil
}

func (r *rounds) due() []*check {
	all, local, unwell := r.all.rang(), r.local.rang(), r.unwell.rang()

	return slices.DeleteFunc(slices.Clone(r.checks), func(c *check) bool {
		wanted := all || local && c.kind != remote || unwell && r.results[c.name].Result != host.CheckOK

		return !wanted
	})
}

func (r *rounds) publish(ctx context.Context, step *reconcile.Step, checks []*check) error {
	target := *r.target

	if target.Spec.Config == "" {
		defaults, err := r.defaults(ctx)
		if err != nil {
			return err
		}

		target.Spec = defaults.Spec
	}

	return examine(ctx, target, checks, func(o Outcome) error {
		r.results[o.Name] = o.HostCheckSpec

		return reconcile.Put(ctx, step, host.NewHostCheck(o.Name, o.HostCheckSpec))
	})
}
