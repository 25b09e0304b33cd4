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

// askRuntime dials first, since gRPC does not say why it cannot connect.
func askRuntime(ctx context.Context, endpoint string) (facts runtimeFacts) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(endpoint, "unix://"))
	if err != nil {
		return runtimeFacts{socketErr: err}
	}

	_ = conn.Close()
	facts.Info, facts.criErr = cri.Inspect(ctx, endpoint)

	return facts
}

// silence is the verdict of the checks that need the runtime's word, or nil if they have it.
func (r runtimeFacts) silence() verdict {
	switch {
	case errors.Is(r.socketErr, fs.ErrPermission):
		return skipped("only root may ask the container runtime").fix(asRoot)
	case r.socketErr != nil || r.criErr != nil:
		return skipped("the container runtime does not answer")
	default:
		return nil
	}
}

func judgeSocket(s *subject, r runtimeFacts) verdict {
	switch {
	case r.socketErr == nil:
		return ok("%s takes connections", s.launch.RuntimeEndpoint())
	case errors.Is(r.socketErr, fs.ErrPermission):
		return r.silence()
	default:
		return failed("nothing listens on %s: %v", s.launch.RuntimeEndpoint(), rootCause(r.socketErr)).
			fix("install containerd and run `systemctl enable --now containerd`, or set HostConfig.runtimeEndpoint")
	}
}

func judgeCRI(r runtimeFacts) verdict {
	const fix = "see `journalctl -u containerd`, mend /etc/containerd/config.toml and restart containerd"

	switch {
	case r.socketErr != nil:
		return r.silence()
	case r.criErr != nil:
		return failed("%v", r.criErr).fix(fix)
	case r.RuntimeFault != "":
		return failed("the runtime is not ready: %s", r.RuntimeFault).fix(fix)
	default:
		return ok("the runtime serves the CRI, and is ready")
	}
}

func judgeNetwork(s *subject, r runtimeFacts) verdict {
	if v := r.silence(); v != nil {
		return v
	}

	if r.NetworkFault != "" {
		return s.noNetwork("the pods' network is not ready: " + r.NetworkFault)
	}

	return ok("the runtime says that the pods' network is ready")
}

// noNetwork only warns until the node has joined, since the plugin usually arrives as a pod.
func (s *subject) noNetwork(message string) verdict {
	if s.launch.Registers() && s.Service.PID != 0 {
		return failed("%s", message).fix("install a network plugin in the cluster, or see why its pod on this node does not run")
	}

	return warning("%s", message).fix("install a network plugin, unless the cluster sends one once the node has joined")
}

// rootCause drops the wrappers, which repeat the address and add a port that differs at each try.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}

	return err
}
