package doctor

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// HostChecker inspects this host for the apply workflow, before a change.
type HostChecker struct{ host hostFS }

// Preflight returns the blocking findings for a spec that has passed validation. Each has the code
// "host-" followed by its check's name. Preflight opens no connections, so the caller passes the
// runtime's cgroup driver, or "" if that is unknown.
func (h HostChecker) Preflight(spec k8s.KubeletSpecSpec, runtimeDriver string) kubelet.Findings {
	c, err := newChecker(context.Background(), Target{Spec: spec})
	if err != nil {
		return nil // validation reports this, with a better message
	}

	c.host, c.runtime = h.host, func() runtimeFacts { return runtimeFacts{Info: cri.Info{CgroupDriver: runtimeDriver}} }

	var found kubelet.Findings

	for _, check := range Checks() {
		if check.Kind != Preflight {
			continue
		}

		for _, f := range check.run(c) {
			if f.key != nil {
				found = append(found, kubelet.Finding{Code: "host-" + check.Name, Path: f.key, Message: f.Message, Hint: f.Fix})
			}
		}
	}

	return found
}

// CheckAPIServer returns why a kubelet could not reach or join its cluster. With useToken, it also tests the bootstrap token.
func (HostChecker) CheckAPIServer(ctx context.Context, l *launch.Launch, useToken bool) kubelet.Findings {
	var token string
	if useToken {
		token = l.Secrets.BootstrapToken
	}

	api := queryAPIServer(ctx, l, token)
	result := evaluateAPIServer(api).summary()
	found := kubelet.Finding{Code: "host-api-server", Path: []string{"cluster", "controlPlane", "endpoint"}, Message: result.Message, Hint: result.Fix}

	switch _, wrongCA := errors.AsType[x509.UnknownAuthorityError](api.err); {
	case token != "" && api.status == http.StatusUnauthorized:
		found.Path, found.Hint = []string{"cluster", "token"}, "set a new bootstrap token"
		found.Message = fmt.Sprintf("the node has to join as %q, and the cluster refuses this token", l.Nodename())
	case wrongCA:
		found.Path = []string{"cluster", "ca", "crt"}
	case api.err == nil && api.status < http.StatusInternalServerError:
		return nil
	}

	return kubelet.Findings{found}
}

// Usage measures the resource behind each eviction signal. It omits those that cannot be measured.
func (h HostChecker) Usage(ctx context.Context, l *launch.Launch) map[string]launch.Usage {
	runtime, _ := cri.Inspect(ctx, l.RuntimeEndpoint())

	return measureUsage(h.host, l.RootDir(), runtime)
}

// Pods lists the pods of a kubelet's container runtime.
func (HostChecker) Pods(ctx context.Context, l *launch.Launch) ([]cri.Pod, error) {
	return cri.Pods(ctx, l.RuntimeEndpoint())
}
