package engine

import (
	"context"
	"time"

	"github.com/keelson-project/keelson/resources/runtime"
)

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
