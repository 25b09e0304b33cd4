package runtime

import (
	"slices"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// ControllerStatusType is the type of ControllerStatus.
const ControllerStatusType = "ControllerStatuses.runtime.keelson.dev"

// ControllerStatus is the outcome of a controller's last step. Its ID is the controller's name.
type ControllerStatus = typed.Resource[ControllerStatusSpec, controllerStatusExtension]

// ControllerStatusSpec is the content of a ControllerStatus.
type ControllerStatusSpec struct {
	State ControllerState `yaml:"state" protobuf:"1"`
	// Message says what the controller is waiting for, or what is wrong.
	Message string `yaml:"message,omitempty" protobuf:"2"`
	// Input is the type of the resource that it waits for, if so: the cause then lies upstream.
	Input string `yaml:"input,omitempty" protobuf:"3"`
	// Revision is the config revision of the last step's inputs, or 0 if they had none.
	Revision uint64   `yaml:"revision,omitempty" protobuf:"4"`
	Warnings []string `yaml:"warnings,omitempty" protobuf:"5"`
	// Reason is a stable code for Message, such as RuntimeUnavailable. Not every message has one.
	Reason string `yaml:"reason,omitempty" protobuf:"6"`
}

// ControllerState summarizes a ControllerStatus.
type ControllerState string

// The states of a controller. In all but the first, its outputs keep their last good values.
const (
	ControllerReady   ControllerState = "ready"
	ControllerWaiting ControllerState = "waiting"
	ControllerInvalid ControllerState = "invalid" // its input is wrong, and has to change
	ControllerFailed  ControllerState = "failed"  // an action failed, and is retried
)

// NewControllerStatus makes a ControllerStatus.
func NewControllerStatus(name string, spec ControllerStatusSpec) *ControllerStatus {
	return define.New[controllerStatusExtension](name, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s ControllerStatusSpec) DeepCopy() ControllerStatusSpec {
	s.Warnings = slices.Clone(s.Warnings)

	return s
}

type controllerStatusExtension struct{}

func (controllerStatusExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(ControllerStatusType, "controllerstatus controllers controller",
		define.Column("State", ".state"),
		define.Column("Revision", ".revision"),
		define.Column("Message", ".message"),
	)
}

func init() { define.Register(&ControllerStatus{}) }
