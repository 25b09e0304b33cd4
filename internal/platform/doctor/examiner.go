package doctor

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"strconv"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// HostChecker answers what is asked of this host before a change.
type HostChecker struct{}

// Obstacles is the function of that name.
func (HostChecker) Preflight(spec k8s.KubeletSpecSpec, runtimeDriver string) kubelet.Findings {
	return Obstacles(spec, runtimeDriver)
}

// Usage measures what a kubelet's eviction signals watch, by signal. What cannot be measured is left out.
func (HostChecker) Usage(ctx context.Context, l *launch.Launch) map[string]launch.Usage {
	runtime, _ := cri.Inspect(ctx, l.RuntimeEndpoint())

	return machine{}.usage(l.RootDir(), runtime)
}

// Pods lists those that a kubelet's runtime runs.
func (HostChecker) Pods(ctx context.Context, l *launch.Launch) ([]cri.Pod, error) {
	return cri.Pods(ctx, l.RuntimeEndpoint())
}

// Reach says why a kubelet could not join or reach its cluster. With useToken, it also tries the bootstrap token.
func (HostChecker) CheckAPIServer(ctx context.Context, l *launch.Launch, useToken bool) kubelet.Findings {
	var token string
	if useToken {
		token = l.Secrets.BootstrapToken
	}

	api, path := askAPIServer(ctx, l, token), []string{"cluster", "controlPlane", "endpoint"}
	if token != "" && api.status == http.StatusUnauthorized {
		return kubelet.Findings{{
			Code: "host-api-server", Path: []string{"cluster", "token"},
			Message: "the node would have to join as " + strconv.Quote(l.Nodename()) + ", and the cluster refuses this token", Hint: "put a new token here",
		}}
	}

	if _, wrongCA := errors.AsType[x509.UnknownAuthorityError](api.err); wrongCA {
		path = []string{"cluster", "ca", "crt"}
	}

	if outcome := judgeAPIServer(api).summary(); api.err != nil || api.status >= http.StatusInternalServerError {
		return kubelet.Findings{{Code: "host-api-server", Path: path, Message: outcome.Message, Hint: outcome.Fix}}
	}

	return nil
}
