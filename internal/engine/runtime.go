package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	cosi "github.com/cosi-project/runtime/pkg/controller/runtime"
	"github.com/cosi-project/runtime/pkg/controller/runtime/options"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/panicsafe"
	"go.uber.org/zap"
)

// NewRuntime returns a COSI runtime in which each of the controllers has a ControllerStatus.
func NewRuntime(st state.CoreState, logger *zap.Logger, controllers []controller.Controller, queues []controller.QController) (*cosi.Runtime, error) {
	runtime, err := cosi.NewRuntime(Resyncing(st), logger, options.WithMetrics(false))
	if err != nil {
		return nil, err
	}

	for _, c := range controllers {
		if !slices.Contains(c.Outputs(), StatusOutput()) {
			c = hosted{c}
		}

		if err := runtime.RegisterController(c); err != nil {
			return nil, fmt.Errorf("add the controller %s: %w", c.Name(), err)
		}
	}

	for _, c := range queues {
		if err := runtime.RegisterQController(hostedQueue{c}); err != nil {
			return nil, fmt.Errorf("add the controller %s: %w", c.Name(), err)
		}
	}

	return runtime, nil
}

// hosted publishes the status of a plain COSI controller: ready while it runs, and failed from an
// error until COSI restarts it.
type hosted struct{ controller.Controller }

func (h hosted) Outputs() []controller.Output {
	return append(slices.Clone(h.Controller.Outputs()), StatusOutput())
}

func (h hosted) Run(ctx context.Context, r controller.Runtime, logger *zap.Logger) error {
	Observe(ctx, h.Name(), StatusOf(nil).State, 0)

	if err := Publish(ctx, r, h.Name(), StatusOf(nil)); err != nil {
		return err
	}

	err := panicsafe.RunErr(func() error { return h.Controller.Run(ctx, r, logger) })
	if err == nil || ctx.Err() != nil {
		return err
	}

	Observe(ctx, h.Name(), StatusOf(err).State, 0)

	return errors.Join(err, Publish(ctx, r, h.Name(), StatusOf(err)))
}

// hostedQueue does the same for a queue controller, whose status is that of its last item.
type hostedQueue struct{ controller.QController }

func (h hostedQueue) Settings() controller.QSettings {
	settings := h.QController.Settings()
	if !slices.Contains(settings.Outputs, StatusOutput()) {
		settings.Outputs = append(slices.Clone(settings.Outputs), StatusOutput())
	}

	return settings
}

func (h hostedQueue) Reconcile(ctx context.Context, logger *zap.Logger, r controller.QRuntime, item resource.Pointer) error {
	started := time.Now()
	err := panicsafe.RunErr(func() error { return h.QController.Reconcile(ctx, logger, r, item) })

	failure := err
	if requeue, ok := errors.AsType[*controller.RequeueError](err); ok {
		failure = requeue.Err()
	}

	Observe(ctx, h.Name(), StatusOf(failure).State, time.Since(started))

	// The item's own error is returned unwrapped: COSI reads the requeue delay from it.
	if statusErr := Publish(ctx, r, h.Name(), StatusOf(failure)); err == nil {
		return statusErr
	}

	return err
}
