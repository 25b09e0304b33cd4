package pipeline

import (
	"context"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// KubeletSpecName is the name of the KubeletSpec controller, and the ID of its status.
const KubeletSpecName = "k8s.KubeletSpecController"

// KubeletSpec builds the spec, once all its inputs come from the same revision.
func KubeletSpec() controller.Controller {
	return &reconcile.Controller{
		ID: KubeletSpecName,
		In: []controller.Input{
			reconcile.Input[*k8s.KubeletConfig](), reconcile.Input[*k8s.Nodename](), reconcile.Input[*k8s.NodeIP](), reconcile.Input[*host.HostProfile](),
		},
		Out:          []controller.Output{reconcile.Output[*k8s.KubeletSpec]()},
		ClearOnReset: true,
		Step:         kubeletSpecStep,
	}
}

func kubeletSpecStep(ctx context.Context, step *reconcile.Step) error {
	inputs, err := readInputs(ctx, step)
	if err != nil {
		return err
	}

	spec, findings := kubelet.Build(inputs)
	step.Warn(findings.Warnings()...)

	if err := findings.Err(); err != nil {
		return reconcile.Invalid(err)
	}

	return reconcile.Put(ctx, step, k8s.NewKubeletSpec(spec))
}

func readInputs(ctx context.Context, step *reconcile.Step) (kubelet.Inputs, error) {
	config, err := reconcile.Get[*k8s.KubeletConfig](ctx, step, k8s.KubeletConfigID)
	if err != nil {
		return kubelet.Inputs{}, err
	}

	name, err := reconcile.Get[*k8s.Nodename](ctx, step, k8s.NodenameID)
	if err != nil {
		return kubelet.Inputs{}, err
	}

	profile, err := reconcile.Get[*host.HostProfile](ctx, step, host.HostProfileID)
	if err != nil {
		return kubelet.Inputs{}, err
	}

	inputs := kubelet.Inputs{Config: *config.TypedSpec(), Nodename: name.TypedSpec().Nodename, Profile: *profile.TypedSpec()}
	if kubelet.OverridesNodeIP(inputs.Config) {
		return inputs, nil
	}

	nodeIP, err := reconcile.Get[*k8s.NodeIP](ctx, step, k8s.NodeIPID)
	if err != nil {
		return inputs, err
	}

	if inputs.NodeIPs = nodeIP.TypedSpec().Addresses; len(inputs.NodeIPs) == 0 {
		return inputs, reconcile.WaitingOn(k8s.NodeIPType, "an address for the node")
	}

	return inputs, nil
}
