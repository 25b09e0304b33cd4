// Package node has the controllers for this machine's Kubernetes Node.
package node

import (
	"context"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"golang.org/x/time/rate"

	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Controllers publish the status of the Node and its pods, write its metadata and condition, send Events, and
// have a deleted Node registered again.
func Controllers(cluster *nodeclient.Cluster, supervisor Supervisor) []controller.Controller {
	status := &statusController{session: nodeclient.Session{Cluster: cluster}, publisher: publisher{}, started: time.Now()}
	metadata := &metadataController{cluster: cluster, writes: rate.NewLimiter(rate.Every(writeInterval), writeBurst), seenSources: map[string]bool{}, refusals: map[edit]refusal{}}
	events := &eventController{cluster: cluster, limits: map[string]*rate.Limiter{}}
	registration := &registrationController{cluster: cluster, supervisor: supervisor, restarts: rate.NewLimiter(rate.Every(reregisterInterval), reregisterBurst)}
	condition := &conditionController{cluster: cluster, writes: rate.NewLimiter(rate.Every(conditionInterval), conditionBurst)}
	service := reconcile.Input[*runtime.Service]()

	return []controller.Controller{
		&reconcile.Controller{
			ID: "k8s.NodeStatusController", Step: status.step, Watch: status.session.Run,
			In:  []controller.Input{reconcile.Input[*k8s.KubeletSpec](), reconcile.Input[*k8s.KubeletSecrets](), service},
			Out: []controller.Output{reconcile.Output[*k8s.NodeStatus](), reconcile.Output[*k8s.PodStatus]()},
		},
		&reconcile.Controller{ID: "k8s.NodeController", Step: metadata.step, Watch: cluster.Watch, In: []controller.Input{reconcile.Input[*k8s.NodeMetadata](), service}},
		&reconcile.Controller{ID: "k8s.NodeConditionController", Step: condition.step, Watch: cluster.Watch},
		&reconcile.Controller{ID: "k8s.EventController", Step: events.step, Watch: cluster.Watch, In: []controller.Input{service}},
		&reconcile.Controller{ID: "k8s.RegistrationController", Step: registration.step, Watch: cluster.Watch, In: []controller.Input{service}},
	}
}

// kubeletService returns the zero value while there is no Service.
func kubeletService(ctx context.Context, step *reconcile.Step) runtime.ServiceSpec {
	return pipeline.PeekSpec[*runtime.Service](ctx, step, runtime.KubeletServiceID)
}
