// Package hostcheck has the controller that runs the doctor's checks in the background.
package hostcheck

import (
	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/platform/doctor"
)

// Controller publishes the HostChecks.
func Controller() controller.Controller { return doctor.Controller() }
