package reconcile

import (
	"fmt"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Waiting reports that something outside the state is missing. The text follows "waiting for", and
// may wrap an error with %w. The step is not retried: use Step.After or Controller.Watch for that.
func Waiting(format string, args ...any) error {
	return &engine.NotReady{State: runtime.ControllerWaiting, Cause: fmt.Errorf(format, args...)}
}

// WaitingOn reports that an input of this type is not ready. `keelson status` leaves such a wait
// out, because the controller that writes the input reports the cause.
func WaitingOn(inputType, format string, args ...any) error {
	return &engine.NotReady{State: runtime.ControllerWaiting, Cause: fmt.Errorf(format, args...), Input: inputType}
}

// Invalid reports that an input is wrong. The step runs again when an input changes.
func Invalid(err error) error {
	return &engine.NotReady{State: runtime.ControllerInvalid, Cause: err}
}
