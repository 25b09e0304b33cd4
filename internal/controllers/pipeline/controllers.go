// Package pipeline carries the pipeline's pure decisions, which are in plan, from resource to
// resource. While a controller waits, or its input is invalid, its outputs stay as they were.
package pipeline

import (
	"context"
	"net/netip"
	"sync"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
)

// All returns the pipeline's controllers. inUse holds the addresses that the node had before this start.
func All(configs *ConfigReader, inUse []netip.Addr) []controller.Controller {
	return []controller.Controller{KubeletConfig(configs), Nodename(configs), NodeIPConfig(configs), NodeIP(inUse), KubeletSecrets(configs), KubeletSpec(), NodeMetadata(configs)}
}

// ConfigReader reads the MachineConfig. The controllers that share one parse each config once
// between them, and must not change what they get.
type ConfigReader struct {
	mutex  sync.Mutex
	text   string
	loaded *machineconfig.Config
}

// Read also returns the resource, for what the config is run with.
func (r *ConfigReader) Read(ctx context.Context, step *reconcile.Step) (*machineconfig.Config, *config.MachineConfigSpec, error) {
	active, err := reconcile.Get[*config.MachineConfig](ctx, step, config.MachineConfigID)
	if err != nil {
		return nil, nil, err
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()

	if text := active.TypedSpec().YAML; r.loaded == nil || text != r.text {
		loaded, problems := machineconfig.Load(machineconfig.Layer{Name: "machineconfig", Data: []byte(text)})
		if err := problems.Err(); err != nil {
			return nil, nil, reconcile.Invalid(err)
		}

		r.text, r.loaded = text, loaded
	}

	return r.loaded, active.TypedSpec(), nil
}

// withoutPositions gives problems without their positions, which in the merged config mean nothing to a reader.
func withoutPositions(problems machineconfig.Problems) machineconfig.Problems {
	for i := range problems {
		problems[i].Position = machineconfig.Position{}
	}

	return problems
}
