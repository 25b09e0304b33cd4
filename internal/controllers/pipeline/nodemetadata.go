package pipeline

import (
	"context"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// NodeMetadata derives the config's NodeMetadata. Other controllers may write more of the type.
func NodeMetadata(configs *ConfigReader) controller.Controller {
	return &reconcile.Controller{
		ID:           "k8s.NodeMetadataController",
		In:           []controller.Input{reconcile.Input[*config.MachineConfig](), reconcile.Input[*k8s.KubeletSpec]()},
		Out:          []controller.Output{reconcile.SharedOutput[*k8s.NodeMetadata]()},
		ClearOnReset: true,
		Step: func(ctx context.Context, step *reconcile.Step) error {
			c, _, err := configs.Read(ctx, step)
			if err != nil {
				return err
			}

			spec, err := reconcile.Get[*k8s.KubeletSpec](ctx, step, k8s.KubeletSpecID)
			if err != nil {
				return err
			}

			metadata, err := plan.NodeMetadata(c, *spec.TypedSpec())
			if err != nil {
				return reconcile.Invalid(err)
			}

			return reconcile.Put(ctx, step, k8s.NewNodeMetadata(k8s.NodeMetadataID, metadata))
		},
	}
}
