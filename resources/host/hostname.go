package host

import (
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/typed"

	"github.com/keelson-project/keelson/resources/internal/define"
)

// The type and the ID of the one Hostname.
const (
	HostnameType = "Hostnames.host.keelson.dev"
	HostnameID   = "hostname"
)

// Hostname is the kernel's name for the host.
type Hostname = typed.Resource[HostnameSpec, hostnameExtension]

// HostnameSpec is the content of a Hostname.
type HostnameSpec struct {
	Hostname string `yaml:"hostname" protobuf:"1"`
	// JoinedAs is the hostname that the node's credentials were made from, if it has any.
	JoinedAs string `yaml:"joinedAs,omitempty" protobuf:"2"`
}

// NewHostname makes the Hostname.
func NewHostname(spec HostnameSpec) *Hostname {
	return define.New[hostnameExtension](HostnameID, spec)
}

// DeepCopy returns a copy that shares nothing with s.
func (s HostnameSpec) DeepCopy() HostnameSpec { return s }

type hostnameExtension struct{}

func (hostnameExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return define.Type(HostnameType, "hostname",
		define.Column("Hostname", ".hostname"),
		define.Column("Joined As", ".joinedAs"),
	)
}

func init() { define.Register(&Hostname{}) }
