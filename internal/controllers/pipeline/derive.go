package pipeline

import (
	"cmp"
	"context"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// KubeletConfig derives the KubeletConfig.
func KubeletConfig(configs *ConfigReader) controller.Controller {
	return configs.Controller(reconcile.Controller{
		ID:  "k8s.KubeletConfigController",
		Out: []controller.Output{reconcile.Output[*k8s.KubeletConfig]()},
	}, func(ctx context.Context, step *reconcile.Step, c Config) error {
		return reconcile.Put(ctx, step, k8s.NewKubeletConfig(plan.KubeletConfig(c.Config)))
	})
}

// NodeIPConfig derives the NodeIPConfig.
func NodeIPConfig(configs *ConfigReader) controller.Controller {
	return configs.Controller(reconcile.Controller{
		ID:  "k8s.NodeIPConfigController",
		Out: []controller.Output{reconcile.Output[*k8s.NodeIPConfig]()},
	}, func(ctx context.Context, step *reconcile.Step, c Config) error {
		spec := plan.NodeIPConfig(c.Config)
		spec.Restored = c.Spec.Restored.Addresses

		return reconcile.Put(ctx, step, k8s.NewNodeIPConfig(spec))
	})
}

// KubeletSecrets derives the sensitive resources. It writes KubeletSecrets last, so a reader that
// sees it at some revision also finds all StaticPods of that revision.
func KubeletSecrets(configs *ConfigReader) controller.Controller {
	return configs.Controller(reconcile.Controller{
		ID:  "k8s.KubeletSecretsController",
		Out: []controller.Output{reconcile.Output[*k8s.KubeletSecrets](), reconcile.Output[*k8s.StaticPod]()},
	}, func(ctx context.Context, step *reconcile.Step, c Config) error {
		pods := xslices.Map(c.StaticPods, func(pod machineconfig.StaticPod) *k8s.StaticPod {
			return k8s.NewStaticPod(pod.Namespace+"_"+pod.Name, k8s.StaticPodSpec{Pod: pod.Manifest})
		})
		if err := reconcile.PutAll(ctx, step, pods); err != nil {
			return err
		}

		return reconcile.Put(ctx, step, k8s.NewKubeletSecrets(plan.KubeletSecrets(c.Config)))
	})
}

// NodeMetadata derives the config's NodeMetadata. Other controllers may write more resources of this type.
func NodeMetadata(configs *ConfigReader) controller.Controller {
	return configs.Controller(reconcile.Controller{
		ID:  "k8s.NodeMetadataController",
		In:  []controller.Input{reconcile.Input[*k8s.KubeletSpec]()},
		Out: []controller.Output{reconcile.SharedOutput[*k8s.NodeMetadata]()},
	}, func(ctx context.Context, step *reconcile.Step, c Config) error {
		spec, err := reconcile.Get[*k8s.KubeletSpec](ctx, step, k8s.KubeletSpecID)
		if err != nil {
			return err
		}

		metadata, err := plan.NodeMetadata(c.Config, *spec.TypedSpec())
		if err != nil {
			return reconcile.Invalid(err)
		}

		return reconcile.Put(ctx, step, k8s.NewNodeMetadata(k8s.NodeMetadataID, metadata))
	})
}

// Nodename derives the node's name from the config and the Hostname.
func Nodename(configs *ConfigReader) controller.Controller {
	return configs.Controller(reconcile.Controller{
		ID:  "k8s.NodenameController",
		In:  []controller.Input{reconcile.Input[*host.Hostname]()},
		Out: []controller.Output{reconcile.Output[*k8s.Nodename]()},
	}, func(ctx context.Context, step *reconcile.Step, c Config) error {
		var facts host.HostnameSpec

		if c.Node.Hostname == "" {
			hostname, err := reconcile.Get[*host.Hostname](ctx, step, host.HostnameID)
			if err != nil {
				return err
			}

			facts = *hostname.TypedSpec()
			facts.JoinedAs = cmp.Or(c.Spec.Restored.Hostname, facts.JoinedAs)
		}

		name, problems := plan.Nodename(c.Config, facts)
		for i := range problems {
			problems[i].Position = machineconfig.Position{} // a line in the merged config is in none of the user's files
		}

		step.Warn(problems.Lines(machineconfig.SeverityWarning)...)

		switch err := problems.Err(); {
		case err == nil:
			return reconcile.Put(ctx, step, k8s.NewNodename(name))
		case c.Node.Hostname == "":
			return reconcile.Waiting("a hostname: %v", err)
		default:
			return reconcile.Invalid(err)
		}
	})
}
