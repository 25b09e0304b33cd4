package k8s

import (
	"maps"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type of NodeMetadata, and the ID of the one that comes from the machine config.
const (
	NodeMetadataType = "NodeMetadatas.k8s.keelson.dev"
	NodeMetadataID   = "config"
)

// NodeMetadata has the desired labels, annotations and taints of the Node. Any controller may write one under an ID of its own,
// as a shared output. If two set the same key, the config's is used, or else the first by ID.
type NodeMetadata = typed.Resource[NodeMetadataSpec, nodeMetadataExtension]

// NodeMetadataSpec is the content of a NodeMetadata.
type NodeMetadataSpec struct {
	Labels      map[string]string `yaml:"labels,omitempty" protobuf:"1"`
	Annotations map[string]string `yaml:"annotations,omitempty" protobuf:"2"`
	// Taints are only compared with the Node's, since a registered node may not change its own.
	Taints []Taint `yaml:"taints,omitempty" protobuf:"3"`
}

// NewNodeMetadata makes a NodeMetadata.
func NewNodeMetadata(id string, spec NodeMetadataSpec) *NodeMetadata {
	return define.New[nodeMetadataExtension](id, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s NodeMetadataSpec) DeepCopy() NodeMetadataSpec {
	s.Labels, s.Annotations, s.Taints = maps.Clone(s.Labels), maps.Clone(s.Annotations), slices.Clone(s.Taints)

	return s
}

type nodeMetadataExtension struct{}

func (nodeMetadataExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(NodeMetadataType, "nodemetadata", define.Column("Labels", ".labels"))
}

func init() { define.Register(&NodeMetadata{}) }
