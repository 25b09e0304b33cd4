// Package kubelet has the controller that runs the kubelet: it passes the KubeletSpec to the
// supervisor, which publishes the Service.
package kubelet

import (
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

// Controller drives the supervisor.
func Controller(supervisor *service.Supervisor) controller.Controller {
	var reader launchReader

	return &reconcile.Controller{
		ID:    ControllerName,
		In:    []controller.Input{reconcile.Input[*k8s.KubeletSpec](), reconcile.Input[*k8s.KubeletSecrets](), reconcile.Input[*k8s.StaticPod]()},
		Out:   []controller.Output{reconcile.Output[*runtime.Service]()},
		Step:  func(ctx context.Context, step *reconcile.Step) error { return supervisor.Sync(ctx, step, reader.read) },
		Watch: supervisor.Watch,
	}
}

// launchReader returns the same launch while the inputs are unchanged, because the supervisor caches by its address.
type launchReader struct{ last *launch.Launch }

func (r *launchReader) read(ctx context.Context, step *reconcile.Step) (*launch.Launch, error) {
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
