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

// Revision is one state of the config directory. Its ID is its number.
type Revision = typed.Resource[RevisionSpec, revisionExtension]

// RevisionSpec is the content of a Revision.
type RevisionSpec struct {
	Number uint64    `yaml:"number" protobuf:"1"`
	Time   time.Time `yaml:"time" protobuf:"2"`
	// Cause is what made the agent read the directory: "start", "reload" or "apply".
	Cause string        `yaml:"cause" protobuf:"3"`
	State RevisionState `yaml:"state" protobuf:"4"`
	// Progress says what a revision that is being prepared is doing, or waiting for.
	Progress string `yaml:"progress,omitempty" protobuf:"5"`
	// Files names the layers, in the order they apply.
	Files   []string `yaml:"files" protobuf:"6"`
	Kubelet Pin      `yaml:"kubelet" protobuf:"7"`
}

// RevisionState is a stage in the life of a revision.
type RevisionState string

// The states of a revision. One that is refused while it is being prepared gives its number back.
const (
	RevisionPreparing  RevisionState = "preparing"
	RevisionActive     RevisionState = "active"
	RevisionSuperseded RevisionState = "superseded"
)

// NewRevision makes a Revision.
func NewRevision(spec RevisionSpec) *Revision {
	return define.New[revisionExtension](strconv.FormatUint(spec.Number, 10), spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s RevisionSpec) DeepCopy() RevisionSpec {
	s.Files = slices.Clone(s.Files)

	return s
}

type revisionExtension struct{}

func (revisionExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(RevisionType, "revision rev history",
		define.Column("State", ".state"),
		define.Column("Time", ".time"),
		define.Column("Cause", ".cause"),
		define.Column("Kubelet Version", ".kubelet.version"),
		define.Column("Progress", ".progress"),
	)
}

func init() { define.Register(&Revision{}) }
