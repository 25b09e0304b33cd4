//go:build linux

package container

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/keelson-project/keelson/internal/service/runner/proc"
)

const nobody = 65534

// asNode gives a kubelet all the agent's rights. Only its mounts are its own.
func asNode(mounts []specs.Mount, marks []string) oci.SpecOpts {
	// The host's PATH says nothing about the image.
	inherited := slices.DeleteFunc(proc.Inherited(), func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })

	return oci.Compose(
		oci.WithAllCurrentCapabilities,
		oci.WithAllDevicesAllowed,
		oci.WithNewPrivileges,
		// The default goes through /var/run, which not every image has as a link.
		oci.WithEnv([]string{"DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/dbus/system_bus_socket"}),
		oci.WithEnv(inherited),
		oci.WithEnv(marks),
		func(_ context.Context, _ oci.Client, _ *containers.Container, s *oci.Spec) error {
			s.Mounts = mounts
			s.Process.Rlimits = nil // containerd's own, rather than 1024 files
			s.Linux.Namespaces = []specs.LinuxNamespace{{Type: specs.MountNamespace}}
			s.Linux.MaskedPaths, s.Linux.ReadonlyPaths = nil, nil
			// With any other, the runtime cuts every mount off from the host's before it binds them.
			s.Linux.RootfsPropagation = "shared"

			return nil
		},
	)
}

// asProbe leaves a kubelet no rights, no network and nothing to write to but these mounts.
func asProbe(env []string, mounts ...specs.Mount) oci.SpecOpts {
	// A kubelet's validation looks at the type of this file system.
	cgroups := specs.Mount{Type: "bind", Source: "/sys/fs/cgroup", Destination: "/sys/fs/cgroup", Options: []string{"bind", "ro", "rprivate"}}

	return oci.Compose(
		oci.WithCapabilities(nil),
		oci.WithRootFSReadonly(),
		oci.WithEnv(env),
		oci.WithMounts(append(mounts, cgroups)),
		func(_ context.Context, _ oci.Client, _ *containers.Container, s *oci.Spec) error {
			s.Process.User = specs.User{UID: nobody, GID: nobody}

			return nil
		},
	)
}
