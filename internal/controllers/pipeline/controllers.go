// Package pipeline has the controllers that turn the MachineConfig and the host's facts into a
// KubeletSpec. Each reads its inputs, calls a pure function in plan or pkg/kubelet, and writes the
// result. While an input is missing or invalid, the outputs keep their last values.
package pipeline

import (
	"context"
	"net/netip"
	"sync"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/controller/generic"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
)

// All returns the pipeline's controllers. inUse holds the addresses that the node had before this start.
func All(configs *ConfigReader, inUse []netip.Addr, validation Validation) []controller.Controller {
	return []controller.Controller{KubeletConfig(configs), Nodename(configs), NodeIPConfig(configs), NodeIP(inUse), KubeletSecrets(configs), KubeletSpec(validation), NodeMetadata(configs)}
}

// ConfigReader parses the MachineConfig once for all controllers that share it. They must not
// modify the result.
type ConfigReader struct {
	mutex  sync.Mutex
	text   string
	loaded *machineconfig.Config
}

// Read returns the active config.
func (r *ConfigReader) Read(ctx context.Context, step *reconcile.Step) (Config, error) {
	active, err := reconcile.Get[*config.MachineConfig](ctx, step, config.MachineConfigID)
	if err != nil {
		return Config{}, err
	}

	return r.parse(active)
}

// HostSettings returns those of the active config, if there is one, to code outside a controller.
func (r *ConfigReader) HostSettings(st state.State) func(context.Context) machineconfig.HostSettings {
	return func(ctx context.Context) machineconfig.HostSettings {
		if active, err := safe.StateGetByID[*config.MachineConfig](ctx, st, config.MachineConfigID); err == nil {
			if parsed, err := r.parse(active); err == nil {
				return parsed.HostSettings
			}
		}

		return machineconfig.HostSettings{}
	}
}

func (r *ConfigReader) parse(active *config.MachineConfig) (Config, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	if text := active.TypedSpec().YAML; r.loaded == nil || text != r.text {
		loaded, problems := machineconfig.LoadMerged(text)
		if err := problems.Err(); err != nil {
			return Config{}, reconcile.Invalid(err)
		}

		loaded.Release()
		r.text, r.loaded = text, loaded
	}

	return Config{r.loaded, active.TypedSpec()}, nil
}

// Config is the parsed machine config, with the resource that it came from.
type Config struct {
	*machineconfig.Config

	Spec *config.MachineConfigSpec
}

// Controller completes a controller that derives its outputs from the config. It adds the
// MachineConfig as an input, passes it to derive, and has a reset delete the outputs.
func (r *ConfigReader) Controller(c reconcile.Controller, derive func(context.Context, *reconcile.Step, Config) error) controller.Controller {
	c.In, c.ClearOnReset = append(c.In, reconcile.Input[*config.MachineConfig]()), true
	c.Step = func(ctx context.Context, step *reconcile.Step) error {
		active, err := r.Read(ctx, step)
		if err != nil {
			return err
		}

		return derive(ctx, step, active)
	}

	return &c
}

// PeekSpec returns the spec of an optional input, whatever its revision, or the zero value if it is
// missing. The state is in memory, so reading a declared input cannot fail in any other way.
func PeekSpec[T interface {
	generic.ResourceWithRD
	TypedSpec() *S
}, S any](ctx context.Context, step *reconcile.Step, id string) (spec S) {
	if input, found, _ := reconcile.Peek[T](ctx, step, id); found {
		return *input.TypedSpec()
	}

	return spec
}
