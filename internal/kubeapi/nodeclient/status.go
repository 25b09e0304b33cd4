package nodeclient

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// lookAgain is how often a missing certificate is looked for. A rotation needs no looking: the
// Service has the certificate's expiry, so it changes too.
const lookAgain = 100 * time.Millisecond

// statusKeeper keeps the session, and publishes what that sees. It alone reports an API server that is away.
type statusKeeper struct {
	session   session
	publisher publisher
}

func (c *Cluster) statusController() controller.Controller {
	k := &statusKeeper{session: session{cluster: c}, publisher: publisher{pods: map[string]publishedPod{}}}

	return &reconcile.Controller{
		ID:    "k8s.NodeStatusController",
		In:    []controller.Input{reconcile.Input[*k8s.KubeletSpec](), reconcile.Input[*k8s.KubeletSecrets](), reconcile.Input[*runtime.Service]()},
		Out:   []controller.Output{reconcile.Output[*k8s.NodeStatus](), reconcile.Output[*k8s.PodStatus]()},
		Step:  k.step,
		Watch: c.wakeOnNews,
	}
}

func (k *statusKeeper) step(ctx context.Context, step *reconcile.Step) error {
	// While the inputs are missing or disagree, the session stays as it is.
	inputErr := k.steer(ctx, step)

	v, _ := k.session.cluster.look()
	if v.name != "" && v.client == nil {
		step.After(lookAgain)
	}

	return cmp.Or(k.publisher.publish(ctx, step, v), inputErr, awaited(v, kubeletService(ctx, step)))
}

func (k *statusKeeper) steer(ctx context.Context, step *reconcile.Step) error {
	spec, err := reconcile.Get[*k8s.KubeletSpec](ctx, step, k8s.KubeletSpecID)
	if err != nil {
		k.session.forget() // a spec goes only when the node is reset

		return err
	}

	secrets, err := reconcile.Get[*k8s.KubeletSecrets](ctx, step, k8s.KubeletSecretsID)
	if err != nil {
		return err
	}

	if l := (launch.Launch{Spec: *spec.TypedSpec()}); l.Registers() {
		k.session.use(ctx, access{name: l.Nodename(), endpoint: secrets.TypedSpec().Endpoint, ca: secrets.TypedSpec().CA})
	} else {
		k.session.leave()
	}

	return nil
}

// kubeletService is zero while there is no Service.
func kubeletService(ctx context.Context, step *reconcile.Step) runtime.ServiceSpec {
	if service, found, _ := reconcile.Peek[*runtime.Service](ctx, step, runtime.KubeletServiceID); found {
		return *service.TypedSpec()
	}

	return runtime.ServiceSpec{}
}

// awaited leaves it to the Service to explain what the kubelet has yet to do.
func awaited(v view, service runtime.ServiceSpec) error {
	switch {
	case v.standalone || v.live && v.node != nil:
		return nil
	case errors.Is(v.trouble, errNoCredential):
		return reconcile.WaitingOn(runtime.ServiceType, "a credential: %v", v.trouble)
	case v.client == nil:
		return v.trouble
	case v.trouble != nil:
		return reason.With(reason.APIServerUnreachable, reconcile.Waiting("%v", v.trouble))
	case !v.live:
		return reason.With(reason.APIServerUnreachable, reconcile.Waiting("the API server at %s to answer", v.client.endpoint))
	case !service.Healthy || service.Reason != "":
		return reconcile.WaitingOn(runtime.ServiceType, "the kubelet to register the Node %s", v.name)
	default:
		return reason.With(reason.NodeNotRegistered, reconcile.Waiting("the kubelet to register the Node %s; if that was deleted, run `keelson service restart`", v.name))
	}
}
