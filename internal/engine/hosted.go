package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/gen/panicsafe"
	"go.uber.org/zap"
)

// Hosted gives a plain COSI controller a ControllerStatus: ready while it runs, and failed from
// an error until COSI restarts it. A controller that publishes its own status is returned unchanged.
func Hosted(c controller.Controller) controller.Controller {
	if slices.Contains(c.Outputs(), StatusOutput()) {
		return c
	}

	return hosted{c}
}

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

// HostedQueue does the same for a queue controller, whose status is that of its last item.
func HostedQueue(c controller.QController) controller.QController { return hostedQueue{c} }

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
