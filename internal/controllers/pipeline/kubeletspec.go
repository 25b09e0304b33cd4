package pipeline

import (
	"cmp"
	"context"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Validation says what the KubeletSpec controller does with settings that break a kubelet rule.
type Validation int

const (
	// Enforce keeps the previous spec, and reports the settings as invalid.
	Enforce Validation = iota
	// WarnOnly builds the spec anyway. The agent uses it, because each of its revisions has passed preflight. An error
	// then comes from a later release's rule or a changed host fact, and neither may stop the last good revision.
	WarnOnly
)

// KubeletSpec builds the spec, once all its inputs come from the same revision.
func KubeletSpec(validation Validation) controller.Controller {
	return &reconcile.Controller{
		ID: "k8s.KubeletSpecController",
		In: []controller.Input{
			reconcile.Input[*k8s.KubeletConfig](), reconcile.Input[*k8s.Nodename](), reconcile.Input[*k8s.NodeIP](), reconcile.Input[*host.HostProfile](),
		},
		Out:          []controller.Output{reconcile.Output[*k8s.KubeletSpec]()},
		ClearOnReset: true,
		Step:         validation.buildSpec,
	}
}

func (v Validation) buildSpec(ctx context.Context, step *reconcile.Step) error {
	inputs, err := readInputs(ctx, step)
	if err != nil {
		return err
	}

	spec, findings := kubelet.Build(inputs)

	for i, f := range findings {
		if v == WarnOnly && !f.Warning {
			findings[i].Warning, findings[i].Message = true, f.Message+" (this revision still runs, but the next change must correct it)"
		}
	}

	step.Warn(findings.Warnings()...)

	if err := findings.Err(); err != nil {
		return reconcile.Invalid(err)
	}

	return reconcile.Put(ctx, step, k8s.NewKubeletSpec(spec))
}

func readInputs(ctx context.Context, step *reconcile.Step) (kubelet.Inputs, error) {
	config, configErr := reconcile.Get[*k8s.KubeletConfig](ctx, step, k8s.KubeletConfigID)
	name, nameErr := reconcile.Get[*k8s.Nodename](ctx, step, k8s.NodenameID)
	profile, profileErr := reconcile.Get[*host.HostProfile](ctx, step, host.HostProfileID)

	if err := cmp.Or(configErr, nameErr, profileErr); err != nil {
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
