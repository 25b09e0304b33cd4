// Package cri asks a container runtime about itself.
package cri

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Info is what a runtime that is ready tells. What it keeps to itself is empty.
type Info struct {
	CgroupDriver string
	// RuntimeType and RuntimeBinary are the shim and the OCI runtime that pods get by default.
	RuntimeType, RuntimeBinary string
	Snapshotter                string
	// RootDir and StateDir are containerd's own, for what lasts a boot and what does not.
	RootDir, StateDir string
	// RegistryConfigPath lists the directories of hosts.toml files, as PATH does. containerd 2 does not tell.
	RegistryConfigPath string
}

// containerdConfig is the part of containerd's verbose status that is of use.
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
	CNI               containerdCNI
	Registry          struct{ ConfigPath string }
	ContainerdRootDir string
	// StateDir is the CRI plugin's, directly below containerd's.
	StateDir string
}

func (c containerdConfig) info() Info {
	info := Info{Snapshotter: c.Containerd.Snapshotter, RootDir: c.ContainerdRootDir, RegistryConfigPath: c.Registry.ConfigPath}

	if c.StateDir != "" {
		info.StateDir = path.Dir(c.StateDir)
	}

	if runtime, ok := c.Containerd.Runtimes[c.Containerd.DefaultRuntimeName]; ok {
		info.CgroupDriver = map[bool]string{false: "cgroupfs", true: "systemd"}[runtime.Options.SystemdCgroup]
		info.RuntimeType, info.RuntimeBinary = runtime.RuntimeType, runtime.Options.BinaryName
	}

	return info
}

// snapshotterOf reads the name from where the images are kept, since containerd 2 leaves it out of its status.
func snapshotterOf(ctx context.Context, images runtimeapi.ImageServiceClient) string {
	answer, _ := images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})

	for _, usage := range answer.GetImageFilesystems() {
		if name, ok := strings.CutPrefix(path.Base(usage.GetFsId().GetMountpoint()), "io.containerd.snapshotter.v1."); ok {
			return name
		}
	}

	return ""
}

const timeout = 3 * time.Second

func dial(endpoint string) (*grpc.ClientConn, error) {
	return grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// Inspect returns an error unless the runtime at a unix:// endpoint could serve a kubelet now.
func Inspect(ctx context.Context, endpoint string) (Info, error) {
	report, err := Examine(ctx, endpoint)

	return report.Info, err
}

// Examine is Inspect, and tells more.
func Examine(ctx context.Context, endpoint string) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	conn, err := dial(endpoint)
	if err != nil {
		return Report{}, err
	}

	defer func() { _ = conn.Close() }()

	client := runtimeapi.NewRuntimeServiceClient(conn)

	answer, err := client.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if status.Code(err) == codes.Unimplemented {
		return Report{}, fmt.Errorf("%s does not serve the CRI: take cri out of disabled_plugins in containerd's config", endpoint)
	} else if err != nil {
		return Report{}, fmt.Errorf("%s does not answer", endpoint)
	}

	report := Report{
		RuntimeFault: fault(answer.GetStatus(), runtimeapi.RuntimeReady),
		NetworkFault: fault(answer.GetStatus(), runtimeapi.NetworkReady),
	}

	var config containerdConfig

	if json.Unmarshal([]byte(answer.GetInfo()["config"]), &config) == nil {
		report.Info, report.CNI = config.info(), config.CNI.cni()
	}

	if report.Snapshotter == "" {
		report.Snapshotter = snapshotterOf(ctx, runtimeapi.NewImageServiceClient(conn))
	}

	// containerd 1 lacks this call; where it exists, it is the authority.
	if answer, err := client.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{}); err == nil && answer.GetLinux() != nil {
		report.CgroupDriver = strings.ToLower(answer.GetLinux().GetCgroupDriver().String())
	}

	return report, nil
}
