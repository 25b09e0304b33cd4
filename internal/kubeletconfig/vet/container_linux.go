package vet

import (
	"context"
	"io"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// ContainerDir is the path of the kubelet's files inside a container.
const ContainerDir = "/keelson-vet"

// CheckWith is Check for a kubelet in a container. It needs root, and keeps temporary files under tempDir.
// The runner must use the user nobody and no network, and mount its dir writable at ContainerDir.
func CheckWith(ctx context.Context, run Runner, tempDir string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return check(ctx, func(ctx context.Context, args []string, dir string, output io.Writer) (int, error) {
		if err := chownToNobody(dir); err != nil {
			return 0, err
		}

		return run(ctx, args, dir, output)
	}, tempDir, ContainerDir, in, spec)
}
