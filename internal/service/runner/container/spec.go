//go:build linux

package container

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/service/runner/proc"
)

const nobody = 65534

// privileged gives a kubelet all the agent's privileges, and the host's namespaces except for mounts.
func privileged(mounts []specs.Mount, identity []string) oci.SpecOpts {
	// The host's PATH does not apply inside the image.
	inherited := slices.DeleteFunc(proc.Inherited(), func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })

	return oci.Compose(
		oci.WithAllCurrentCapabilities,
		oci.WithAllDevicesAllowed,
		oci.WithNewPrivileges,
		// The default goes through /var/run, which not every image has as a link.
		oci.WithEnv([]string{"DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/dbus/system_bus_socket"}),
		oci.WithEnv(inherited),
		oci.WithEnv(identity),
		func(_ context.Context, _ oci.Client, _ *containers.Container, s *oci.Spec) error {
			s.Mounts = mounts
			s.Process.Rlimits = nil // inherit containerd's limits, not the default of 1024 files
			s.Linux.Namespaces = []specs.LinuxNamespace{{Type: specs.MountNamespace}}
			s.Linux.MaskedPaths, s.Linux.ReadonlyPaths = nil, nil
			// With any other value, the runtime stops propagation to the host before it binds the mounts.
			s.Linux.RootfsPropagation = "shared"

			return nil
		},
	)
}

// confined gives a kubelet no privileges, no network, and no writable path except dir, if that is set.
func confined(dir string) oci.SpecOpts {
	// A kubelet's validation looks at the type of this file system.
	mounts := []specs.Mount{{Type: "bind", Source: "/sys/fs/cgroup", Destination: "/sys/fs/cgroup", Options: []string{"bind", "ro", "rprivate"}}}
	if dir != "" {
		mounts = append(mounts, specs.Mount{Type: "bind", Source: dir, Destination: vet.ContainerDir, Options: []string{"bind", "rprivate", "rw"}})
	}

	return oci.Compose(
		oci.WithCapabilities(nil),
		oci.WithRootFSReadonly(),
		oci.WithEnv([]string{"TMPDIR=" + vet.ContainerDir}),
		oci.WithMounts(mounts),
		func(_ context.Context, _ oci.Client, _ *containers.Container, s *oci.Spec) error {
			s.Process.User = specs.User{UID: nobody, GID: nobody}

			return nil
		},
	)
}
