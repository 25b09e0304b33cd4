package config

import (
	"slices"
	"strconv"
	"time"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// RevisionType is the type of Revision.
const RevisionType = "Revisions.config.keelson.dev"

// Revision is one accepted state of the config directory. Its ID is its number.
type Revision = typed.Resource[RevisionSpec, revisionExtension]

// RevisionSpec is the content of a Revision.
type RevisionSpec struct {
	Number uint64    `yaml:"number" protobuf:"1"`
	Time   time.Time `yaml:"time" protobuf:"2"`
	// Cause is what made the agent read the directory: "start" or "reload".
	Cause string `yaml:"cause" protobuf:"3"`
	// Active is set on the revision that MachineConfig holds.
	Active bool `yaml:"active" protobuf:"4"`
	// Files names the layers, in the order they apply.
	Files    []string `yaml:"files" protobuf:"5"`
	Warnings []string `yaml:"warnings,omitempty" protobuf:"6"`
}

// NewRevision makes a Revision.
func NewRevision(number uint64, spec RevisionSpec) *Revision {
	return define.New[revisionExtension](strconv.FormatUint(number, 10), spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s RevisionSpec) DeepCopy() RevisionSpec {
	s.Files = slices.Clone(s.Files)
	s.Warnings = slices.Clone(s.Warnings)

	return s
}

type revisionExtension struct{}

func (revisionExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(RevisionType, "revision rev history",
		define.Column("Active", ".active"),
		define.Column("Time", ".time"),
		define.Column("Cause", ".cause"),
		define.Column("Files", ".files[*]"),
	)
}

func init() { define.Register(&Revision{}) }
