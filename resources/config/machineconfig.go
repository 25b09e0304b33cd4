package config

import (
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one MachineConfig.
const (
	MachineConfigType = "MachineConfigs.config.keelson.dev"
	MachineConfigID   = "active"
)

// MachineConfig is the merged config that the node runs.
type MachineConfig = typed.Resource[MachineConfigSpec, machineConfigExtension]

// MachineConfigSpec is the content of a MachineConfig.
type MachineConfigSpec struct {
	// YAML is the base config with all patches applied; machineconfig.Load reads it.
	YAML string `yaml:"yaml" protobuf:"1"`
}

// NewMachineConfig makes the MachineConfig.
func NewMachineConfig(spec MachineConfigSpec) *MachineConfig {
	return define.New[machineConfigExtension](MachineConfigID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s MachineConfigSpec) DeepCopy() MachineConfigSpec { return s }

type machineConfigExtension struct{}

func (machineConfigExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Sensitive(define.Type(MachineConfigType, "machineconfig mc"))
}

func init() { define.Register(&MachineConfig{}) }
