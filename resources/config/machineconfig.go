package config

import (
	"net/netip"
	"slices"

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
	// Kubelet is empty while a node's first config still waits for its kubelet.
	Kubelet Pin `yaml:"kubelet" protobuf:"2"`
	// Restored is set after a rollback.
	Restored Identity `yaml:"restored,omitempty" protobuf:"3"`
}

// Identity has the name and addresses that the agent had chosen for the node before a change.
type Identity struct {
	// Hostname is the hostname that the node joined with.
	Hostname  string       `yaml:"hostname,omitempty" json:"hostname,omitempty" protobuf:"1"`
	Addresses []netip.Addr `yaml:"addresses,omitempty" json:"addresses,omitempty" protobuf:"2"`
}

// Pin is the exact kubelet that a revision runs, even if the file or tag that it came from changes.
type Pin struct {
	// Source is the path or the image that the config names.
	Source string `yaml:"source,omitempty" json:"source" protobuf:"1"`
	// Binary is the agent's own copy of a binary.
	Binary string `yaml:"binary,omitempty" json:"binary,omitempty" protobuf:"2"`
	// Image is the agent's own name for an image, which holds its digest.
	Image string `yaml:"image,omitempty" json:"image,omitempty" protobuf:"3"`
	// Version is what the kubelet reports, such as "1.34.3".
	Version string `yaml:"version,omitempty" json:"version" protobuf:"4"`
}

// NewMachineConfig makes the MachineConfig.
func NewMachineConfig(spec MachineConfigSpec) *MachineConfig {
	return define.New[machineConfigExtension](MachineConfigID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s MachineConfigSpec) DeepCopy() MachineConfigSpec {
	s.Restored.Addresses = slices.Clone(s.Restored.Addresses)

	return s
}

type machineConfigExtension struct{}

func (machineConfigExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Sensitive(define.Type(MachineConfigType, "machineconfig mc",
		define.Column("Kubelet", ".kubelet.source"),
		define.Column("Kubelet Version", ".kubelet.version"),
	))
}

func init() { define.Register(&MachineConfig{}) }
