package k8s

import (
	"net/netip"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one NodeIP.
const (
	NodeIPType = "NodeIPs.k8s.keelson.dev"
	NodeIPID   = "kubelet"
)

// NodeIP is the choice of the node's addresses.
type NodeIP = typed.Resource[NodeIPSpec, nodeIPExtension]

// NodeIPSpec is the content of a NodeIP.
type NodeIPSpec struct {
	// Addresses has at most one address of each family, and none when nothing matches.
	Addresses []netip.Addr `yaml:"addresses" protobuf:"1"`
	// Candidates lists every address seen.
	Candidates []Candidate `yaml:"candidates,omitempty" protobuf:"2"`
}

// Candidate says why an address was chosen or rejected.
type Candidate struct {
	Prefix netip.Prefix `yaml:"prefix" protobuf:"1"`
	Link   string       `yaml:"link" protobuf:"2"`
	Chosen bool         `yaml:"chosen" protobuf:"3"`
	Reason string       `yaml:"reason" protobuf:"4"`
}

// NewNodeIP makes the NodeIP.
func NewNodeIP(spec NodeIPSpec) *NodeIP {
	return define.New[nodeIPExtension](NodeIPID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s NodeIPSpec) DeepCopy() NodeIPSpec {
	s.Addresses = slices.Clone(s.Addresses)
	s.Candidates = slices.Clone(s.Candidates)

	return s
}

type nodeIPExtension struct{}

func (nodeIPExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(NodeIPType, "nodeip",
		define.Column("Addresses", ".addresses[*]"),
	)
}

func init() { define.Register(&NodeIP{}) }
