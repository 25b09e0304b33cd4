// Package kubelet has the controller that runs the kubelet from the KubeletSpec.
package kubelet

import (
	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/service"
)

// ControllerName is the ID of the controller's status.
const ControllerName = service.ControllerName

// Controller drives the supervisor, and publishes the Service.
func Controller(s *service.Supervisor) controller.Controller { return s.Controller() }
