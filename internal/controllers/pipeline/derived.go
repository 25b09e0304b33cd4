package pipeline

import (
	"context"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// KubeletConfig derives the KubeletConfig.
func KubeletConfig(configs *ConfigReader) controller.Controller {
	return configs.derived("k8s.KubeletConfigController", func(ctx context.Context, step *reconcile.Step, c *machineconfig.Config) error {
		return reconcile.Put(ctx, step, k8s.NewKubeletConfig(plan.KubeletConfig(c)))
	}, reconcile.Output[*k8s.KubeletConfig]())
}

// NodeIPConfig derives the NodeIPConfig.
func NodeIPConfig(configs *ConfigReader) controller.Controller {
	return configs.derived("k8s.NodeIPConfigController", func(ctx context.Context, step *reconcile.Step, c *machineconfig.Config) error {
		active, err := reconcile.Get[*config.MachineConfig](ctx, step, config.MachineConfigID)
		if err != nil {
			return err
		}

		spec := plan.NodeIPConfig(c)
		spec.Restored = active.TypedSpec().Restored.Addresses

		return reconcile.Put(ctx, step, k8s.NewNodeIPConfig(spec))
	}, reconcile.Output[*k8s.NodeIPConfig]())
}

// KubeletSecrets derives the sensitive resources. KubeletSecrets is written last, so a reader who
// has seen it at some revision finds all of that revision's StaticPods.
func KubeletSecrets(configs *ConfigReader) controller.Controller {
	return configs.derived("k8s.KubeletSecretsController", func(ctx context.Context, step *reconcile.Step, c *machineconfig.Config) error {
		pods := xslices.Map(c.StaticPods, func(pod machineconfig.StaticPod) *k8s.StaticPod {
			return k8s.NewStaticPod(pod.Namespace+"_"+pod.Name, k8s.StaticPodSpec{Pod: pod.Manifest})
		})
		if err := reconcile.PutAll(ctx, step, pods); err != nil {
			return err
		}

		return reconcile.Put(ctx, step, k8s.NewKubeletSecrets(plan.KubeletSecrets(c)))
	}, reconcile.Output[*k8s.KubeletSecrets](), reconcile.Output[*k8s.StaticPod]())
}

// derived makes a controller whose only input is the MachineConfig.
func (r *ConfigReader) derived(name string, put func(context.Context, *reconcile.Step, *machineconfig.Config) error, outputs ...controller.Output) controller.Controller {
	return &reconcile.Controller{
		ID:           name,
		In:           []controller.Input{reconcile.Input[*config.MachineConfig]()},
		Out:          outputs,
		ClearOnReset: true,
		Step: func(ctx context.Context, step *reconcile.Step) error {
			c, _, err := r.Read(ctx, step)
			if err != nil {
				return err
			}

			return put(ctx, step, c)
		},
	}
}
