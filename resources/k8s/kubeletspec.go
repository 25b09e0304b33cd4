package k8s

import (
	"slices"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one KubeletSpec.
const (
	KubeletSpecType = "KubeletSpecs.k8s.keelson.dev"
	KubeletSpecID   = "kubelet"
)

// KubeletSpec is what the kubelet runs with.
type KubeletSpec = typed.Resource[KubeletSpecSpec, kubeletSpecExtension]

// KubeletSpecSpec is the content of a KubeletSpec.
type KubeletSpecSpec struct {
	Image string `yaml:"image,omitempty" protobuf:"1"`
	// Args are of the form --key=value, sorted by key.
	Args []string `yaml:"args" protobuf:"2"`
	// Config is the KubeletConfiguration, with only the keys that someone set.
	Config Document `yaml:"config" protobuf:"3"`
	// ExpectedNodename is empty when extraArgs overrides the name.
	ExpectedNodename         string   `yaml:"expectedNodename" protobuf:"4"`
	ExtraMounts              []Mount  `yaml:"extraMounts,omitempty" protobuf:"5"`
	CredentialProviderConfig Document `yaml:"credentialProviderConfig,omitempty" protobuf:"6"`
	// Binary, Version and Awaits come from the HostProfile. A spec with Awaits is
	// incomplete, and is not run.
	Binary  string   `yaml:"binary,omitempty" protobuf:"7"`
	Version string   `yaml:"version,omitempty" protobuf:"8"`
	Awaits  []string `yaml:"awaits,omitempty" protobuf:"9"`
	// PinnedImage is the pinned form of Image. It is not used if Binary is set.
	PinnedImage string `yaml:"pinnedImage,omitempty" protobuf:"10"`
}

// NewKubeletSpec makes the KubeletSpec.
func NewKubeletSpec(spec KubeletSpecSpec) *KubeletSpec {
	return define.New[kubeletSpecExtension](KubeletSpecID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s KubeletSpecSpec) DeepCopy() KubeletSpecSpec {
	s.Args = slices.Clone(s.Args)
	s.Awaits = slices.Clone(s.Awaits)
	s.ExtraMounts = cloneMounts(s.ExtraMounts)

	return s
}

type kubeletSpecExtension struct{}

func (kubeletSpecExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(KubeletSpecType, "kubeletspec spec",
		define.Column("Nodename", ".expectedNodename"),
		define.Column("Kubelet Version", ".version"),
		define.Column("Binary", ".binary"),
		define.Column("Image", ".image"),
	)
}

func init() { define.Register(&KubeletSpec{}) }

// Mount is an extra mount for the kubelet, in the terms of the OCI runtime spec.
type Mount struct {
	Source      string      `yaml:"source" protobuf:"1"`
	Destination string      `yaml:"destination" protobuf:"2"`
	Type        string      `yaml:"type,omitempty" protobuf:"3"`
	Options     []string    `yaml:"options,omitempty" protobuf:"4"`
	UIDMappings []IDMapping `yaml:"uidMappings,omitempty" protobuf:"5"`
	GIDMappings []IDMapping `yaml:"gidMappings,omitempty" protobuf:"6"`
}

// IDMapping maps a range of user or group IDs.
type IDMapping struct {
	ContainerID uint32 `yaml:"containerID" protobuf:"1"`
	HostID      uint32 `yaml:"hostID" protobuf:"2"`
	Size        uint32 `yaml:"size" protobuf:"3"`
}

func cloneMounts(mounts []Mount) []Mount {
	mounts = slices.Clone(mounts)

	for i := range mounts {
		m := &mounts[i]
		m.Options, m.UIDMappings, m.GIDMappings = slices.Clone(m.Options), slices.Clone(m.UIDMappings), slices.Clone(m.GIDMappings)
	}

	return mounts
}
