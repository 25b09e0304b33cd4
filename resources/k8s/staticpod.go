package k8s

import (
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// StaticPodType is the type of StaticPod.
const StaticPodType = "StaticPods.k8s.keelson.dev"

// StaticPod is a pod from the machine config. Its ID is <namespace>_<name>.
type StaticPod = typed.Resource[StaticPodSpec, staticPodExtension]

// StaticPodSpec is the content of a StaticPod.
type StaticPodSpec struct {
	Pod Document `yaml:"pod" protobuf:"1"`
}

// NewStaticPod makes a StaticPod.
func NewStaticPod(id string, spec StaticPodSpec) *StaticPod {
	return define.New[staticPodExtension](id, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s StaticPodSpec) DeepCopy() StaticPodSpec { return s }

type staticPodExtension struct{}

func (staticPodExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Sensitive(define.Type(StaticPodType, "staticpod"))
}

func init() { define.Register(&StaticPod{}) }
