// Package node has the controllers that keep the Kubernetes Node and the agent in step.
package node

import (
	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
)

// Controllers publish the Node's and its pods' status, write its metadata, and send Events.
func Controllers(cluster *nodeclient.Cluster) []controller.Controller { return cluster.Controllers() }
