package cri

import (
	"context"
	"path"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// containerdConfig is the part of containerd's verbose status that Keelson reads.
type containerdConfig struct {
	Containerd struct {
		Snapshotter        string
		DefaultRuntimeName string
		Runtimes           map[string]struct {
			RuntimeType string
			Options     struct {
				SystemdCgroup bool
				BinaryName    string
			}
		}
	}
	CNI struct {
		CNI

		BinDir string // replaced by BinDirs in containerd 2.1
	}
	Registry          struct{ ConfigPath string }
	ContainerdRootDir string
	// StateDir is the CRI plugin's state directory, directly below containerd's.
	StateDir string
}

func (c containerdConfig) info() Info {
	info := Info{Snapshotter: c.Containerd.Snapshotter, RootDir: c.ContainerdRootDir, RegistryConfigPath: c.Registry.ConfigPath, CNI: c.CNI.CNI}

	if c.StateDir != "" {
		info.StateDir = path.Dir(c.StateDir)
	}

	if len(info.CNI.BinDirs) == 0 && c.CNI.BinDir != "" {
		info.CNI.BinDirs = []string{c.CNI.BinDir}
	}

	if runtime, ok := c.Containerd.Runtimes[c.Containerd.DefaultRuntimeName]; ok {
		info.CgroupDriver = map[bool]string{false: "cgroupfs", true: "systemd"}[runtime.Options.SystemdCgroup]
		info.RuntimeType, info.RuntimeBinary = runtime.RuntimeType, runtime.Options.BinaryName
	}

	return info
}

// snapshotterOf takes the name from the image file system's path, because containerd 2 omits it from its status.
func snapshotterOf(ctx context.Context, images runtimeapi.ImageServiceClient) string {
	response, _ := images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})

	for _, usage := range response.GetImageFilesystems() {
		if name, ok := strings.CutPrefix(path.Base(usage.GetFsId().GetMountpoint()), "io.containerd.snapshotter.v1."); ok {
			return name
		}
	}

	return ""
}
