// Package cri is a small client for the container runtime. Endpoints are unix:// URLs.
package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// Info is a runtime's status and configuration. Fields that it does not report are empty.
type Info struct {
	// RuntimeFault and NetworkFault say why that condition is not ready. They are empty if it is.
	RuntimeFault, NetworkFault string

	CgroupDriver string
	// DriverForKubelet is the same if it is the answer to RuntimeConfig, which a kubelet may use instead of its own setting.
	DriverForKubelet string
	// RuntimeType and RuntimeBinary are the default shim and OCI runtime for pods.
	RuntimeType, RuntimeBinary string
	Snapshotter                string
	// RootDir and StateDir are containerd's directories for persistent and temporary data.
	RootDir, StateDir string
	// RegistryConfigPath is a colon-separated list of directories with hosts.toml files. containerd 2 does not report it.
	RegistryConfigPath string
	CNI                CNI
	// SandboxImage is not reported by containerd 2. See FindSandboxImage.
	SandboxImage string
}

// CNI says where a runtime looks for network configs and plugins.
type CNI struct {
	ConfDir string
	BinDirs []string
	// UseInternalLoopback is set if the runtime needs no loopback plugin.
	UseInternalLoopback bool
}

// ErrNotServed means that the runtime answers, but its CRI plugin is off or has failed to load.
var ErrNotServed = errors.New("does not serve the CRI")

// AwaitServed says what to wait for after ErrNotServed. It is a format for the endpoint.
const AwaitServed = "containerd at %s to serve the CRI, which is off or has failed to load; Keelson turns it on only with `join --prepare-host`, or prepareHost in HostConfig"

const timeout = 3 * time.Second

// Dial returns a connection whose calls fail at once while the runtime is down.
func Dial(endpoint string) (*grpc.ClientConn, error) {
	return grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// Inspect queries a runtime. It fails if the runtime does not answer or does not serve the CRI.
func Inspect(ctx context.Context, endpoint string) (Info, error) {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	conn, err := Dial(endpoint)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = conn.Close() }()

	client := runtimeapi.NewRuntimeServiceClient(conn)

	response, err := client.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if status.Code(err) == codes.Unimplemented {
		return Info{}, fmt.Errorf("%s %w: remove cri from disabled_plugins in containerd's config", endpoint, ErrNotServed)
	} else if err != nil {
		return Info{}, noAnswer(ctx, endpoint, err)
	}

	var (
		info   Info
		config containerdConfig
	)

	if json.Unmarshal([]byte(response.GetInfo()["config"]), &config) == nil {
		info = config.info()
	}

	info.RuntimeFault = notReadyReason(response.GetStatus(), runtimeapi.RuntimeReady)
	info.NetworkFault = notReadyReason(response.GetStatus(), runtimeapi.NetworkReady)

	if info.Snapshotter == "" {
		info.Snapshotter = snapshotterOf(ctx, runtimeapi.NewImageServiceClient(conn))
	}

	// containerd 1 lacks this call. Where it exists, it takes precedence over the config.
	if response, err := client.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{}); err == nil && response.GetLinux() != nil {
		info.CgroupDriver = strings.ToLower(response.GetLinux().GetCgroupDriver().String())
		info.DriverForKubelet = info.CgroupDriver
	}

	// A call that ran out of time must not pass for one that the runtime lacks.
	if ctx.Err() != nil {
		return Info{}, noAnswer(ctx, endpoint, nil)
	}

	return info, nil
}

// Ping makes the cheapest call of the CRI, and waits until ctx ends. Its errors are those of Inspect.
func Ping(ctx context.Context, endpoint string) error {
	conn, err := Dial(endpoint)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	if _, err := runtimeapi.NewRuntimeServiceClient(conn).Version(ctx, &runtimeapi.VersionRequest{}); status.Code(err) == codes.Unimplemented {
		return ErrNotServed
	} else if err != nil {
		return noAnswer(ctx, endpoint, err)
	}

	return nil
}

// noAnswer describes a failed call. If that timed out, the error matches context.DeadlineExceeded.
func noAnswer(ctx context.Context, endpoint string, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded {
		return clock.Timeoutf("%s does not answer in time", endpoint)
	}

	return fmt.Errorf("%s does not answer", endpoint)
}

// notReadyReason treats a missing condition as not ready, as the kubelet does.
func notReadyReason(status *runtimeapi.RuntimeStatus, conditionType string) string {
	for _, condition := range status.GetConditions() {
		switch {
		case condition.GetType() != conditionType:
		case condition.GetStatus():
			return ""
		case condition.GetMessage() != "":
			return condition.GetMessage()
		}
	}

	return "no reason given"
}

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
	SandboxImage      string
	// StateDir is the CRI plugin's state directory, directly below containerd's.
	StateDir string
}

func (c containerdConfig) info() Info {
	info := Info{Snapshotter: c.Containerd.Snapshotter, RootDir: c.ContainerdRootDir, RegistryConfigPath: c.Registry.ConfigPath, CNI: c.CNI.CNI, SandboxImage: c.SandboxImage}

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
