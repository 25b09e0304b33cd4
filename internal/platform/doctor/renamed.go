package doctor

import (
	"context"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Obstacles is the old name of Preflight.
func (h HostChecker) Obstacles(spec k8s.KubeletSpecSpec, runtimeDriver string) kubelet.Findings {
	return h.Preflight(spec, runtimeDriver)
}

// Reach is the old name of CheckAPIServer.
func (h HostChecker) Reach(ctx context.Context, l *launch.Launch, useToken bool) kubelet.Findings {
	return h.CheckAPIServer(ctx, l, useToken)
}
