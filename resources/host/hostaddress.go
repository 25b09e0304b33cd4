package host

import (
	"net/netip"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one HostAddress.
const (
	HostAddressType = "HostAddresses.host.keelson.dev"
	HostAddressID   = "current"
)

// HostAddress lists the host's addresses. They are one resource, so that a reader never
// sees a partial update.
type HostAddress = typed.Resource[HostAddressSpec, hostAddressExtension]

// HostAddressSpec is the content of a HostAddress.
type HostAddressSpec struct {
	Addresses []Address `yaml:"addresses" protobuf:"1"`
	// APIServer is the host name or address whose route set Address.RoutesToAPIServer.
	APIServer string `yaml:"apiServer,omitempty" protobuf:"2"`
}

// Address is one address on one link. With no flag set it is static, global and usable.
type Address struct {
	Prefix   netip.Prefix `yaml:"prefix" protobuf:"1"`
	Link     string       `yaml:"link" protobuf:"2"`
	LinkDown bool         `yaml:"linkDown,omitempty" protobuf:"3"`
	// Local is set when the address has host or link scope.
	Local      bool `yaml:"local,omitempty" protobuf:"4"`
	Tentative  bool `yaml:"tentative,omitempty" protobuf:"5"`
	Temporary  bool `yaml:"temporary,omitempty" protobuf:"6"`
	Deprecated bool `yaml:"deprecated,omitempty" protobuf:"7"`
	// Dynamic is set when the address has a lifetime, as those from DHCP and SLAAC do.
	Dynamic   bool `yaml:"dynamic,omitempty" protobuf:"8"`
	Secondary bool `yaml:"secondary,omitempty" protobuf:"9"`
	// DefaultRoute is set when the link carries the best default route of the address's family.
	DefaultRoute      bool `yaml:"defaultRoute,omitempty" protobuf:"10"`
	RoutesToAPIServer bool `yaml:"routesToAPIServer,omitempty" protobuf:"11"`
}

// NewHostAddress makes the HostAddress.
func NewHostAddress(spec HostAddressSpec) *HostAddress {
	return define.New[hostAddressExtension](HostAddressID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s HostAddressSpec) DeepCopy() HostAddressSpec {
	s.Addresses = slices.Clone(s.Addresses)

	return s
}

type hostAddressExtension struct{}

func (hostAddressExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(HostAddressType, "hostaddress addresses address",
		define.Column("Addresses", ".addresses[*].prefix"),
	)
}

func init() { define.Register(&HostAddress{}) }
