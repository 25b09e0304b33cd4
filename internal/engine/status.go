// Package engine hosts controllers: the in-memory state they work on, the status that each
// publishes, and the revision stamps on their resources. Controllers are written with pkg/reconcile.
package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/safe"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Failed is the log message for a controller's failure. COSI uses the same one.
const Failed = "controller failed"

// NotReady is an error that a retry does not fix: the controller waits, or its input is invalid.
type NotReady struct {
	State runtime.ControllerState
	// Cause is what the controller waits for, or what is invalid.
	Cause error
	// Input is the type of the resource that it waits for, if any.
	Input string
}

func (n *NotReady) Error() string {
	if n.State == runtime.ControllerWaiting {
		return "waiting for " + n.Cause.Error()
	}

	return n.Cause.Error()
}

func (n *NotReady) Unwrap() error { return n.Cause }

// Awaited returns what err waits for, without the words "waiting for". It is nil if err is not a wait.
func Awaited(err error) error {
	if n, ok := errors.AsType[*NotReady](err); ok && n.State == runtime.ControllerWaiting {
		return n.Cause
	}

	return nil
}

// StatusOf turns a step's result into a status.
func StatusOf(err error) runtime.ControllerStatusSpec {
	if err == nil {
		return runtime.ControllerStatusSpec{State: runtime.ControllerReady}
	}

	status := runtime.ControllerStatusSpec{State: runtime.ControllerFailed, Message: err.Error(), Reason: string(reason.Of(err))}
	if n, ok := errors.AsType[*NotReady](err); ok {
		status.State, status.Message, status.Input = n.State, n.Error(), n.Input
	}

	return status
}

// Log logs what has changed in a status. A wait for an input is skipped: that input's controller logs the cause.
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

// StatusOutput is the output that a controller declares in order to call Publish.
func StatusOutput() controller.Output {
	return controller.Output{Type: runtime.ControllerStatusType, Kind: controller.OutputShared}
}

// Publish writes a controller's status.
func Publish(ctx context.Context, w controller.Writer, name string, status runtime.ControllerStatusSpec) error {
	return safe.WriterModify(ctx, w, runtime.NewControllerStatus(name, status), func(current *runtime.ControllerStatus) error {
		*current.TypedSpec() = status

		return nil
	})
}

// Observer is called after each step. For a hosted controller with a loop of its own, a step is its start or its failure.
type Observer func(controller string, outcome runtime.ControllerState, took time.Duration)

type observerKey struct{}

// WithObserver returns a context for the runtime, which hands it to every controller.
func WithObserver(ctx context.Context, observer Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

// Observe reports a step to the context's Observer, if it has one.
func Observe(ctx context.Context, controller string, outcome runtime.ControllerState, took time.Duration) {
	if observer, ok := ctx.Value(observerKey{}).(Observer); ok {
		observer(controller, outcome, took)
	}
}
