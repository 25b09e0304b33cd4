package k8s

import (
	"net/netip"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one NodeIPConfig.
const (
	NodeIPConfigType = "NodeIPConfigs.k8s.keelson.dev"
	NodeIPConfigID   = "kubelet"
)

// NodeIPConfig says which addresses may be the node's.
type NodeIPConfig = typed.Resource[NodeIPConfigSpec, nodeIPConfigExtension]

// NodeIPConfigSpec is the content of a NodeIPConfig.
type NodeIPConfigSpec struct {
	// ValidSubnets runs left to right: a subnet or address adds its matches, and "!" removes them.
	ValidSubnets []string `yaml:"validSubnets,omitempty" protobuf:"1"`
	// ServiceSubnets are excluded, and set the default families and their order.
	ServiceSubnets []netip.Prefix `yaml:"serviceSubnets,omitempty" protobuf:"2"`
	PodSubnets     []netip.Prefix `yaml:"podSubnets,omitempty" protobuf:"3"`
	VIPs           []netip.Addr   `yaml:"vips,omitempty" protobuf:"4"`
	// APIServer is the endpoint's host name or address. The link that routes to it is preferred.
	APIServer string `yaml:"apiServer,omitempty" protobuf:"5"`
	// Overridden is set when extraArgs has node-ip, which turns the selection off.
	Overridden bool `yaml:"overridden,omitempty" protobuf:"6"`
	// Restored holds, after a rollback, the addresses that the node had before the change.
	Restored []netip.Addr `yaml:"restored,omitempty" protobuf:"7"`
}

// NewNodeIPConfig makes the NodeIPConfig.
func NewNodeIPConfig(spec NodeIPConfigSpec) *NodeIPConfig {
	return define.New[nodeIPConfigExtension](NodeIPConfigID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s NodeIPConfigSpec) DeepCopy() NodeIPConfigSpec {
	s.ValidSubnets = slices.Clone(s.ValidSubnets)
	s.ServiceSubnets = slices.Clone(s.ServiceSubnets)
	s.PodSubnets = slices.Clone(s.PodSubnets)
	s.VIPs = slices.Clone(s.VIPs)
	s.Restored = slices.Clone(s.Restored)

	return s
}

type nodeIPConfigExtension struct{}

func (nodeIPConfigExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(NodeIPConfigType, "nodeipconfig",
		define.Column("Valid Subnets", ".validSubnets[*]"),
		define.Column("Service Subnets", ".serviceSubnets[*]"),
	)
}

func init() { define.Register(&NodeIPConfig{}) }
