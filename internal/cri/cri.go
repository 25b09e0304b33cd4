// Package cri asks a container runtime about itself.
package cri

import (
	"context"
	"encoding/json"
	"fmt"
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
}

// containerdConfig is the part of containerd's verbose status that is of use.
type containerdConfig struct {
	Containerd struct {
		DefaultRuntimeName string
		Runtimes           map[string]struct {
			Options struct{ SystemdCgroup bool }
		}
	}
}

// Inspect returns an error unless the runtime at a unix:// endpoint could serve a kubelet now.
func Inspect(ctx context.Context, endpoint string) (Info, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return Info{}, err
	}

	defer func() { _ = conn.Close() }()

	client := runtimeapi.NewRuntimeServiceClient(conn)

	report, err := client.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if status.Code(err) == codes.Unimplemented {
		return Info{}, fmt.Errorf("%s does not serve the CRI: take cri out of disabled_plugins in containerd's config", endpoint)
	} else if err != nil {
		return Info{}, fmt.Errorf("%s does not answer", endpoint)
	}

	var (
		info   Info
		config containerdConfig
	)

	if json.Unmarshal([]byte(report.GetInfo()["config"]), &config) == nil {
		if runtime, ok := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName]; ok {
			info.CgroupDriver = map[bool]string{false: "cgroupfs", true: "systemd"}[runtime.Options.SystemdCgroup]
		}
	}

	// containerd 1 lacks this call; where it exists, it is the authority.
	if answer, err := client.RuntimeConfig(ctx, &runtimeapi.RuntimeConfigRequest{}); err == nil && answer.GetLinux() != nil {
		info.CgroupDriver = strings.ToLower(answer.GetLinux().GetCgroupDriver().String())
	}

	return info, nil
}
