// Package scrape is an example of a custom resource type and controllers. It publishes the URL
// where the node's metrics can be scraped.
package scrape

import (
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/resource/typed"
)

const (
	namespace  = "example"
	targetType = "ScrapeTargets.example.com"
)

// Target is where to scrape the node.
type Target = typed.Resource[TargetSpec, targetExtension]

// TargetSpec is the content of a Target. Each field needs a protobuf number.
type TargetSpec struct {
	Node string `yaml:"node" protobuf:"1"`
	URL  string `yaml:"url" protobuf:"2"`
}

// DeepCopy implements typed.DeepCopyable.
func (s TargetSpec) DeepCopy() TargetSpec { return s }

// TargetID is the ID of the one Target.
const TargetID = "kubelet"

// NewTarget makes the Target.
func NewTarget(spec TargetSpec) *Target {
	return typed.NewResource[TargetSpec, targetExtension](resource.NewMetadata(namespace, targetType, TargetID, resource.VersionUndefined), spec)
}

type targetExtension struct{}

func (targetExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return meta.ResourceDefinitionSpec{
		Type:             targetType,
		DefaultNamespace: namespace,
		PrintColumns:     []meta.PrintColumn{{Name: "Node", JSONPath: "{.node}"}, {Name: "URL", JSONPath: "{.url}"}},
	}
}

// Registration lets the API serve the type.
func init() {
	if err := protobuf.RegisterDynamic[TargetSpec](targetType, &Target{}); err != nil {
		panic(err)
	}
}
