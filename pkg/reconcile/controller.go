// Package reconcile is the event loop that Keelson's controllers are written with, and yours can be.
// A controller declares its inputs and outputs and has one Step function, which reads with Get or
// List and writes with Put. Test it with pkg/controllertest, and host it with pkg/agent.
package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/controller/generic"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/gen/panicsafe"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Controller runs one step whenever an input changes, and publishes the result as its
// ControllerStatus. A step's error never stops it, and its outputs keep their last values.
type Controller struct {
	ID  string
	In  []controller.Input
	Out []controller.Output
	// Step returns nil, an error from Waiting or Invalid, or any other error, which is retried with
	// a backoff. Its context ends when COSI restarts the controller, as it does after Watch fails,
	// so a goroutine that outlives a step belongs in Watch.
	Step func(context.Context, *Step) error
	// Watch, if set, calls wake on events from outside the state, until its context ends.
	Watch func(ctx context.Context, wake func()) error
	// ClearOnReset makes `keelson reset` delete every resource of the output types that was derived
	// from a config revision. It has no effect if the Controller is wrapped in another type.
	ClearOnReset bool
}

// Input declares all resources of a type as an input.
func Input[T generic.ResourceWithRD]() controller.Input { return safe.Input[T](controller.InputWeak) }

// Output declares a type as an output.
func Output[T generic.ResourceWithRD]() controller.Output {
	var empty T

	return controller.Output{Type: empty.ResourceDefinition().Type, Kind: controller.OutputExclusive}
}

// SharedOutput declares an output type that other controllers write too, each with its own IDs.
func SharedOutput[T generic.ResourceWithRD]() controller.Output {
	output := Output[T]()
	output.Kind = controller.OutputShared

	return output
}

// Name implements controller.Controller.
func (c *Controller) Name() string { return c.ID }

// Inputs implements controller.Controller.
func (c *Controller) Inputs() []controller.Input { return c.In }

// Outputs implements controller.Controller.
func (c *Controller) Outputs() []controller.Output {
	return append([]controller.Output{engine.StatusOutput()}, c.Out...)
}

// Run implements controller.Controller.
func (c *Controller) Run(ctx context.Context, r controller.Runtime, logger *zap.Logger) error {
	group, groupCtx := errgroup.WithContext(ctx)

	if c.Watch != nil {
		group.Go(func() error { return c.Watch(groupCtx, r.QueueReconcile) })
	}

	group.Go(func() error { return c.loop(groupCtx, r, logger) })

	err := group.Wait()
	if ctx.Err() != nil {
		return ctx.Err() // COSI treats this as a clean stop
	}

	return errors.Join(err, engine.Publish(ctx, r, c.ID, engine.StatusOf(err)))
}

const (
	firstRetry = 250 * time.Millisecond
	maxRetry   = 5 * time.Second
)

func (c *Controller) loop(ctx context.Context, r controller.Runtime, logger *zap.Logger) error {
	var (
		timer <-chan time.Time
		last  runtime.ControllerStatusSpec
		retry = firstRetry
	)

	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.EventCh():
		case <-timer:
		}

		step, started := &Step{runtime: r, Logger: logger}, time.Now()
		status := engine.StatusOf(panicsafe.RunErr(func() error { return c.Step(ctx, step) }))
		status.Revision, status.Warnings = step.revision, step.warnings

		if ctx.Err() != nil {
			return ctx.Err()
		}

		if status.State == runtime.ControllerFailed {
			step.After(retry)
			retry = min(2*retry, maxRetry)
		} else {
			retry = firstRetry
		}

		if timer = nil; step.after > 0 {
			timer = time.After(step.after)
		}

		engine.Observe(ctx, c.ID, status.State, time.Since(started))
		engine.Log(logger, last, status)
		last = status

		if err := engine.Publish(ctx, r, c.ID, status); err != nil {
			return fmt.Errorf("publish the status: %w", err)
		}
	}
}
