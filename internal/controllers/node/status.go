package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// pollInterval is for a missing certificate, or a finalizer. A certificate rotation needs no
// polling: the Service has the certificate's expiry, so it changes too.
const pollInterval = 100 * time.Millisecond

// statusController keeps the node connected, and publishes the Node and its pods. It is the only
// controller that reports an unreachable API server.
type statusController struct {
	session   nodeclient.Session
	publisher publisher
	// started is when the agent started. It cannot have seen a deletion before that.
	started time.Time
}

func (c *statusController) step(ctx context.Context, step *reconcile.Step) error {
	inputErr := c.connect(ctx, step)

	s := c.session.Cluster.Snapshot()
	if s.Name != "" && !s.HasClient() {
		step.After(pollInterval)
	}

	return cmp.Or(c.publisher.publish(ctx, step, s), inputErr, c.connectionStatus(s, kubeletService(ctx, step)))
}

// connect keeps the current connection while the secrets are missing, or are of another revision than the spec.
func (c *statusController) connect(ctx context.Context, step *reconcile.Step) error {
	spec, err := reconcile.Get[*k8s.KubeletSpec](ctx, step, k8s.KubeletSpecID)
	if err != nil {
		c.session.Disconnect(false) // only a reset deletes the spec

		return err
	}

	secrets, err := reconcile.Get[*k8s.KubeletSecrets](ctx, step, k8s.KubeletSecretsID)
	if err != nil {
		return err
	}

	if l := (launch.Launch{Spec: *spec.TypedSpec()}); l.Registers() {
		c.session.Connect(l.Nodename(), secrets.TypedSpec().Endpoint, secrets.TypedSpec().CA)
	} else {
		c.session.Disconnect(true)
	}

	return nil
}

// connectionStatus waits on the Service for anything that the kubelet has yet to do, because the Service reports the cause.
func (c *statusController) connectionStatus(s nodeclient.Snapshot, service runtime.ServiceSpec) error {
	switch {
	case s.Standalone || s.Live && s.Node != nil:
		return nil
	case errors.Is(s.Err, apiclient.ErrNoCredential):
		return reconcile.WaitingOn(runtime.ServiceType, "a credential: %v", s.Err)
	case !s.HasClient():
		return s.Err
	case s.Err != nil:
		return reason.With(reason.APIServerUnreachable, reconcile.Waiting("%v", s.Err))
	case !s.Live:
		return reason.With(reason.APIServerUnreachable, reconcile.Waiting("the API server at %s to answer", s.Endpoint))
	case !service.Healthy || service.Reason != "":
		return reconcile.WaitingOn(runtime.ServiceType, "the kubelet to register the Node %s", s.Name)
	default:
		return reason.With(reason.NodeNotRegistered, reconcile.Waiting("the kubelet to register the Node %s%s", s.Name, c.registrationAdvice(s, service)))
	}
}

func (c *statusController) registrationAdvice(s nodeclient.Snapshot, service runtime.ServiceSpec) string {
	switch {
	case s.Deletion == nil && service.Started.Before(c.started):
		return "; if that was deleted while the agent was down, run `keelson service restart`"
	case s.Deletion == nil:
		return "; that can take minutes on a busy host, and `keelson logs` shows any error"
	case registersAgain(s, service):
		return " again, after it was deleted"
	case s.Deletion.Decommissioned:
		return ", which was cordoned and then deleted; to bring it back, run `keelson service restart`"
	default:
		return ", which was deleted; the node is paused, so run `keelson service restart` or `keelson resume`"
	}
}
