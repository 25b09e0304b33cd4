package k8s

import (
	"maps"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one KubeletConfig.
const (
	KubeletConfigType = "KubeletConfigs.k8s.keelson.dev"
	KubeletConfigID   = "kubelet"
)

// KubeletConfig has the kubelet settings from the machine config.
type KubeletConfig = typed.Resource[KubeletConfigSpec, kubeletConfigExtension]

// KubeletConfigSpec is the content of a KubeletConfig.
type KubeletConfigSpec struct {
	Image         string   `yaml:"image,omitempty" protobuf:"1"`
	ClusterDNS    []string `yaml:"clusterDNS,omitempty" protobuf:"2"`
	ClusterDomain string   `yaml:"clusterDomain,omitempty" protobuf:"3"`
	// ExtraArgs is keyed by flag name, as the user wrote it.
	ExtraArgs map[string]ArgValues `yaml:"extraArgs,omitempty" protobuf:"4"`
	// ExtraConfig holds KubeletConfiguration fields, not yet checked.
	ExtraConfig                         Document          `yaml:"extraConfig,omitempty" protobuf:"5"`
	ExtraMounts                         []Mount           `yaml:"extraMounts,omitempty" protobuf:"6"`
	CredentialProviderConfig            Document          `yaml:"credentialProviderConfig,omitempty" protobuf:"7"`
	NodeLabels                          map[string]string `yaml:"nodeLabels,omitempty" protobuf:"8"`
	NodeTaints                          []Taint           `yaml:"nodeTaints,omitempty" protobuf:"9"`
	ControlPlane                        bool              `yaml:"controlPlane,omitempty" protobuf:"10"`
	CloudProviderExternal               bool              `yaml:"cloudProviderExternal,omitempty" protobuf:"11"`
	DefaultRuntimeSeccompProfileEnabled bool              `yaml:"defaultRuntimeSeccompProfileEnabled,omitempty" protobuf:"12"`
	DiskQuotaSupport                    bool              `yaml:"diskQuotaSupport,omitempty" protobuf:"13"`
	SkipNodeRegistration                bool              `yaml:"skipNodeRegistration,omitempty" protobuf:"14"`
	DisableManifestsDirectory           bool              `yaml:"disableManifestsDirectory,omitempty" protobuf:"15"`
	// HasStaticPods and HasClusterCA report settings whose values are in sensitive resources.
	HasStaticPods bool `yaml:"hasStaticPods,omitempty" protobuf:"16"`
	HasClusterCA  bool `yaml:"hasClusterCA,omitempty" protobuf:"17"`
}

// ArgValues holds a flag's values; the flag is repeated for each.
type ArgValues struct {
	Values []string `yaml:"values" protobuf:"1"`
}

// Taint is a taint that the node registers with.
type Taint struct {
	Key    string `yaml:"key" protobuf:"1"`
	Value  string `yaml:"value,omitempty" protobuf:"2"`
	Effect string `yaml:"effect" protobuf:"3"`
}

// NewKubeletConfig makes the KubeletConfig.
func NewKubeletConfig(spec KubeletConfigSpec) *KubeletConfig {
	return define.New[kubeletConfigExtension](KubeletConfigID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s KubeletConfigSpec) DeepCopy() KubeletConfigSpec {
	s.ClusterDNS = slices.Clone(s.ClusterDNS)
	s.NodeTaints = slices.Clone(s.NodeTaints)
	s.NodeLabels = maps.Clone(s.NodeLabels)
	s.ExtraMounts = cloneMounts(s.ExtraMounts)

	s.ExtraArgs = maps.Clone(s.ExtraArgs)
	for name, arg := range s.ExtraArgs {
		s.ExtraArgs[name] = ArgValues{Values: slices.Clone(arg.Values)}
	}

	return s
}

type kubeletConfigExtension struct{}

func (kubeletConfigExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(KubeletConfigType, "kubeletconfig",
		define.Column("Image", ".image"),
		define.Column("Cluster DNS", ".clusterDNS[*]"),
		define.Column("Domain", ".clusterDomain"),
	)
}

func init() { define.Register(&KubeletConfig{}) }
