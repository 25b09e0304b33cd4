// Package node has the controllers for this machine's Kubernetes Node.
package node

import (
	"context"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Controllers publish the status of the Node and its pods, write its metadata, and send Events.
func Controllers(cluster *nodeclient.Cluster) []controller.Controller {
	return []controller.Controller{newStatusController(cluster), newMetadataController(cluster), newEventController(cluster)}
}

// kubeletService returns the zero value while there is no Service.
func kubeletService(ctx context.Context, step *reconcile.Step) runtime.ServiceSpec {
	if service, found, _ := reconcile.Peek[*runtime.Service](ctx, step, runtime.KubeletServiceID); found {
		return *service.TypedSpec()
	}

	return runtime.ServiceSpec{}
}
