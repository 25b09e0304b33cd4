// Package controllers carries the pipeline's pure decisions, which are in plan, from resource to
// resource. While a controller waits, or its input is invalid, its outputs stay as they were.
package controllers

import (
	"context"
	"net/netip"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/internal/reconcile"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// All returns the pipeline's controllers. inUse holds the addresses that the node had before this start.
func All(inUse []netip.Addr) []controller.Controller {
	return []controller.Controller{KubeletConfig(), Nodename(), NodeIPConfig(), NodeIP(inUse), KubeletSecrets(), KubeletSpec()}
}

// ReadConfig reads the MachineConfig, and the kubelet that is pinned for it.
func ReadConfig(ctx context.Context, step *reconcile.Step) (*machineconfig.Config, config.Pin, error) {
	active, err := reconcile.Get[*config.MachineConfig](ctx, step, config.MachineConfigID)
	if err != nil {
		return nil, config.Pin{}, err
	}

	loaded, problems := machineconfig.Load(machineconfig.Layer{Name: "machineconfig", Data: []byte(active.TypedSpec().YAML)})
	if err := problems.Err(); err != nil {
		return nil, config.Pin{}, reconcile.Invalid(err)
	}

	return loaded, active.TypedSpec().Kubelet, nil
}

// Messages gives problems without their positions, which in the merged config mean nothing to a reader.
func Messages(problems machineconfig.Problems) machineconfig.Problems {
	for i := range problems {
		problems[i].Position = machineconfig.Position{}
	}

	return problems
}
