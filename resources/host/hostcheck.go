package host

import (
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// HostCheckType is the type of HostCheck.
const HostCheckType = "HostChecks.host.keelson.dev"

// HostCheck says whether the host meets one of the kubelet's needs. Its ID is the check's name.
type HostCheck = typed.Resource[HostCheckSpec, hostCheckExtension]

// HostCheckSpec is the content of a HostCheck.
type HostCheckSpec struct {
	Result  CheckResult `yaml:"result" protobuf:"1"`
	Message string      `yaml:"message" protobuf:"2"`
	// Fix says what to do about it.
	Fix string `yaml:"fix,omitempty" protobuf:"3"`
	// Reason is a code that tells the check's failures apart. Not every check has one.
	Reason string `yaml:"reason,omitempty" protobuf:"4"`
}

// CheckResult is the outcome of a check.
type CheckResult string

// The results of a check.
const (
	CheckOK      CheckResult = "ok"
	CheckSkipped CheckResult = "skipped" // the check could not run
	CheckUnknown CheckResult = "unknown" // it timed out
	CheckWarning CheckResult = "warning"
	CheckFailed  CheckResult = "failed"
)

// NewHostCheck makes a HostCheck.
func NewHostCheck(name string, spec HostCheckSpec) *HostCheck {
	return define.New[hostCheckExtension](name, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s HostCheckSpec) DeepCopy() HostCheckSpec { return s }

type hostCheckExtension struct{}

func (hostCheckExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(HostCheckType, "hostcheck check checks",
		define.Column("Result", ".result"),
		define.Column("Message", ".message"),
		define.Column("Fix", ".fix"),
	)
}

func init() { define.Register(&HostCheck{}) }
