package k8s

import (
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one Nodename.
const (
	NodenameType = "Nodenames.k8s.keelson.dev"
	NodenameID   = "nodename"
)

// Nodename is the name that the node registers under.
type Nodename = typed.Resource[NodenameSpec, nodenameExtension]

// NodenameSpec is the content of a Nodename.
type NodenameSpec struct {
	Nodename string `yaml:"nodename" protobuf:"1"`
	// Source says which hostname the name was made from.
	Source string `yaml:"source,omitempty" protobuf:"2"`
}

// NewNodename makes the Nodename.
func NewNodename(spec NodenameSpec) *Nodename {
	return define.New[nodenameExtension](NodenameID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s NodenameSpec) DeepCopy() NodenameSpec { return s }

type nodenameExtension struct{}

func (nodenameExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(NodenameType, "nodename",
		define.Column("Nodename", ".nodename"),
		define.Column("Source", ".source"),
	)
}

func init() { define.Register(&Nodename{}) }
