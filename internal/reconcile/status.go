package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/safe"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/resources/runtime"
)

// Failed is the message under which COSI, and Log too, record a controller's failure.
const Failed = "controller failed"

// outcome is an error that only new input can cure.
type outcome struct {
	state   runtime.ControllerState
	message string
	input   string
}

func (o *outcome) Error() string { return o.message }

// Waiting says that something outside the state is missing. The text follows "waiting for".
func Waiting(format string, args ...any) error {
	return &outcome{state: runtime.ControllerWaiting, message: "waiting for " + fmt.Sprintf(format, args...)}
}

// WaitingOn says that an input of this type is not ready; its own controller knows why.
func WaitingOn(inputType, format string, args ...any) error {
	return &outcome{state: runtime.ControllerWaiting, message: "waiting for " + fmt.Sprintf(format, args...), input: inputType}
}

// Invalid says that an input is wrong.
func Invalid(err error) error {
	return &outcome{state: runtime.ControllerInvalid, message: err.Error()}
}

// StatusOf turns a step's result into a status.
func StatusOf(err error) runtime.ControllerStatusSpec {
	if known, ok := errors.AsType[*outcome](err); ok {
		return runtime.ControllerStatusSpec{State: known.state, Message: known.message, Input: known.input}
	} else if err != nil {
		return runtime.ControllerStatusSpec{State: runtime.ControllerFailed, Message: err.Error()}
	}

	return runtime.ControllerStatusSpec{State: runtime.ControllerReady}
}

// Log records what is new in a status. Waiting on an input is no news: its cause is logged upstream.
func Log(logger *zap.Logger, before, now runtime.ControllerStatusSpec) {
	for _, warning := range now.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			logger.Warn(warning)
		}
	}

	switch {
	case now.Message == before.Message || now.Input != "":
	case now.State == runtime.ControllerFailed:
		logger.Error(Failed, zap.String("error", now.Message))
	case now.State == runtime.ControllerInvalid:
		logger.Warn("invalid input", zap.String("error", now.Message))
	case now.State == runtime.ControllerWaiting:
		logger.Info(now.Message)
	}
}

func statusOutput() controller.Output {
	return controller.Output{Type: runtime.ControllerStatusType, Kind: controller.OutputShared}
}

func publish(ctx context.Context, w controller.Writer, name string, status runtime.ControllerStatusSpec) error {
	return safe.WriterModify(ctx, w, runtime.NewControllerStatus(name, status), func(current *runtime.ControllerStatus) error {
		*current.TypedSpec() = status

		return nil
	})
}
