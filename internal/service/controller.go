// Package service keeps a kubelet running from the KubeletSpec. The supervisor here decides what
// happens when; its subpackages act on the host.
package service

import (
	"cmp"
	"context"
	"reflect"
	"strings"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// ControllerName is the ID of the service layer's ControllerStatus.
const ControllerName = "runtime.KubeletController"

// Controller returns the controller that drives the supervisor, and publishes the Service.
func (s *Supervisor) Controller() controller.Controller {
	return &reconcile.Controller{
		ID:    ControllerName,
		In:    []controller.Input{reconcile.Input[*k8s.KubeletSpec](), reconcile.Input[*k8s.KubeletSecrets](), reconcile.Input[*k8s.StaticPod]()},
		Out:   []controller.Output{reconcile.Output[*runtime.Service]()},
		Step:  s.step,
		Watch: s.watch,
	}
}

func (s *Supervisor) watch(ctx context.Context, wake func()) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.events:
			wake()
		}
	}
}

// notify asks for a step, from any goroutine.
func (s *Supervisor) notify() {
	select {
	case s.events <- struct{}{}:
	default:
	}
}

func (s *Supervisor) step(ctx context.Context, step *reconcile.Step) error {
	s.startClock()
	defer s.stopClock()

	if err := s.adopt(ctx, step); err != nil {
		return err
	}

	s.reviewInspection()

	// An exit is noted first, so that a new spec or an order clears its backoff.
	s.reap(step)

	defer s.takeOrders(step)()

	// While the inputs are missing or disagree, the last launch stays in force.
	wanted, inputErr := s.readLaunch(ctx, step)
	if inputErr == nil && !s.orders.Paused {
		s.want(wanted, step.Revision())
	}

	err := cmp.Or(s.drive(ctx, step), inputErr)

	return cmp.Or(reconcile.Put(ctx, step, runtime.NewService(runtime.KubeletServiceID, s.describe(err))), err)
}

// inputs is what a launch was last made of. The same inputs give that very launch, so that its inspection holds.
type inputs struct {
	spec    k8s.KubeletSpecSpec
	secrets k8s.KubeletSecretsSpec
	pods    map[string]k8s.Document
	launch  *launch.Launch
}

func (s *Supervisor) readLaunch(ctx context.Context, step *reconcile.Step) (*launch.Launch, error) {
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

	now := inputs{*spec.TypedSpec(), *secrets.TypedSpec(), pods, s.inputs.launch}
	if !reflect.DeepEqual(now, s.inputs) {
		if now.launch, err = launch.New(now.spec, now.secrets, now.pods); err != nil {
			return nil, reconcile.Invalid(err)
		}

		s.inputs = now
	}

	return now.launch, nil
}

// describe gives the Service as it stands after a step that ended in err.
func (s *Supervisor) describe(err error) runtime.ServiceSpec {
	service := runtime.ServiceSpec{State: runtime.ServiceWaiting, Restarts: max(s.starts-1, 0), LastExit: s.lastExit, Paused: s.orders.Paused, Failures: s.failures}
	if err != nil {
		service.Reason = err.Error()
	}

	switch {
	case s.run != nil:
		service.State, service.PID, service.Started = runtime.ServiceRunning, s.run.Info().PID, s.run.Info().Started
		service.Healthy, service.Revision = s.run.healthy && s.run.stopReason == "", s.run.revision

		if s.run.stopReason != "" {
			service.State = runtime.ServiceStopping
		}
	case s.orders.Stopped != "":
		service.State = runtime.ServiceStopped
	case s.failures > 0:
		service.State = runtime.ServiceBackoff
	}

	if l := cmp.Or(s.current, s.wanted); l != nil {
		credentials := s.credentials(l)
		service.ClientCertificateExpires, service.ServingCertificateExpires = credentials.ClientExpires, credentials.ServingExpires
	}

	return service.DeepCopy()
}
