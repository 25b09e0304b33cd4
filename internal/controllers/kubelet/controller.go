// Package kubelet has the controller that runs the kubelet: it passes the KubeletSpec to the
// supervisor, and publishes the result as the Service.
package kubelet

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"strings"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// ControllerName is the ID of the controller's status.
const ControllerName = "runtime.KubeletController"

// Controller drives the supervisor, and publishes the Service.
func Controller(supervisor *service.Supervisor) controller.Controller {
	return &reconcile.Controller{
		ID:    ControllerName,
		In:    []controller.Input{reconcile.Input[*k8s.KubeletSpec](), reconcile.Input[*k8s.KubeletSecrets](), reconcile.Input[*k8s.StaticPod]()},
		Out:   []controller.Output{reconcile.Output[*runtime.Service]()},
		Step:  (&reconciler{supervisor: supervisor}).step,
		Watch: supervisor.Watch,
	}
}

type reconciler struct {
	supervisor *service.Supervisor
	// last is reused while the inputs are unchanged, because the supervisor caches by the launch's address.
	last *launch.Launch
}

func (r *reconciler) step(ctx context.Context, step *reconcile.Step) error {
	// The request is taken before the inputs are read, so that Forget never comes with a spec that was deleted before it.
	request := r.supervisor.NextRequest()
	if request != nil {
		defer request.Done()
	}

	desired, inputErr := r.readLaunch(ctx, step)
	result, err := r.supervisor.Sync(ctx, step.Logger, request, service.Desired{Launch: desired, Revision: step.Revision()})
	step.Warn(result.Warnings...)

	if result.RequeueAfter > 0 {
		step.After(result.RequeueAfter)
	}

	if err = cmp.Or(err, inputErr); err != nil {
		result.Service.Reason = err.Error()
	}

	return cmp.Or(reconcile.Put(ctx, step, runtime.NewService(runtime.KubeletServiceID, result.Service)), err)
}

func (r *reconciler) readLaunch(ctx context.Context, step *reconcile.Step) (*launch.Launch, error) {
	spec, err := reconcile.Get[*k8s.KubeletSpec](ctx, step, k8s.KubeletSpecID)
	if err != nil {
		return nil, err
	}

	if awaits := spec.TypedSpec().Awaits; len(awaits) > 0 {
		return nil, reconcile.WaitingOn(host.HostProfileType, "%s", strings.Join(awaits, " and "))
	}

	secrets, err := reconcile.Get[*k8s.KubeletSecrets](ctx, step, k8s.KubeletSecretsID)
	if err != nil {
		return nil, err
	}

	list, err := reconcile.List[*k8s.StaticPod](ctx, step)
	if err != nil {
		return nil, err
	}

	pods := map[string]k8s.Document{}
	for _, pod := range list {
		pods[pod.Metadata().ID()] = pod.TypedSpec().Pod
	}

	if l := r.last; l != nil && reflect.DeepEqual(&l.Spec, spec.TypedSpec()) && l.Secrets == *secrets.TypedSpec() && maps.Equal(l.Pods, pods) {
		return l, nil
	}

	l, err := launch.New(*spec.TypedSpec(), *secrets.TypedSpec(), pods)
	if err != nil {
		return nil, reconcile.Invalid(err)
	}

	r.last = l

	return l, nil
}
