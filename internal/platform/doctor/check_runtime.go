package doctor

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/cri"
)

type runtimeFacts struct {
	cri.Info

	socketErr, criErr error
}

// queryRuntime dials the socket first, because gRPC does not say why it cannot connect.
func queryRuntime(ctx context.Context, endpoint string) runtimeFacts {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(endpoint, "unix://"))
	if err != nil {
		return runtimeFacts{socketErr: err}
	}

	_ = conn.Close()
	info, err := cri.Inspect(ctx, endpoint)

	return runtimeFacts{Info: info, criErr: err}
}

// skipIfUnavailable is for checks that need the runtime's response. It returns nil if there is one.
func (r runtimeFacts) skipIfUnavailable() findings {
	switch {
	case errors.Is(r.socketErr, fs.ErrPermission):
		return skipped("only root can query the container runtime").fix(runAsRoot)
	case r.socketErr != nil || r.criErr != nil:
		return skipped("the container runtime does not answer")
	default:
		return nil
	}
}

func checkRuntimeSocket(c *checker) findings {
	switch runtime := c.runtime(); {
	case runtime.socketErr == nil:
		return ok("%s accepts connections", c.RuntimeEndpoint())
	case errors.Is(runtime.socketErr, fs.ErrPermission):
		return runtime.skipIfUnavailable()
	default:
		return failed("nothing listens on %s: %v", c.RuntimeEndpoint(), rootCause(runtime.socketErr)).
			fix("install containerd and run `systemctl enable --now containerd`, or set HostConfig.runtimeEndpoint")
	}
}

func checkCRI(c *checker) findings {
	const fix = "see `journalctl -u containerd`, correct /etc/containerd/config.toml and restart containerd"

	switch runtime := c.runtime(); {
	case runtime.socketErr != nil:
		return runtime.skipIfUnavailable()
	case runtime.criErr != nil:
		return failed("%v", runtime.criErr).fix(fix)
	case runtime.RuntimeFault != "":
		return failed("the runtime is not ready: %s", runtime.RuntimeFault).fix(fix)
	default:
		return ok("the runtime serves the CRI, and is ready")
	}
}

func checkCRINetwork(c *checker) findings {
	runtime := c.runtime()
	if skip := runtime.skipIfUnavailable(); skip != nil {
		return skip
	} else if runtime.NetworkFault != "" {
		return networkNotReady(c, "the pod network is not ready: "+runtime.NetworkFault)
	}

	return ok("the runtime reports that the pod network is ready")
}

// networkNotReady is only a warning until the node has joined, because a pod usually installs the plugin.
func networkNotReady(c *checker, message string) findings {
	if c.Registers() && c.service.PID != 0 {
		return failed("%s", message).fix("install a network plugin in the cluster, or find out why its pod on this node is not running")
	}

	return warning("%s", message).fix("install a network plugin, unless the cluster deploys one after the node joins")
}

// rootCause drops the wrapping errors, which repeat the address and add a source port that differs at each attempt.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}

	return err
}
