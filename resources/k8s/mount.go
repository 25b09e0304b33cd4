package k8s

import "slices"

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
