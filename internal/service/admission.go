package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Admission checks whether a launch could start on this host, without disturbing the running kubelet.
type Admission struct {
	deps  Deps
	store *stateStore
}

// NeedsToken reports whether the kubelet would need a bootstrap token to join.
func (a Admission) NeedsToken(l *launch.Launch) bool {
	tokenless := *l
	tokenless.Secrets.BootstrapToken = ""

	return !a.deps.Files.CanJoin(&tokenless, time.Now())
}

// Admit returns what a launch needs before it can replace the last one. The error's text follows "needs".
func (a Admission) Admit(ctx context.Context, l *launch.Launch) error {
	last, err := a.store.LastLaunch()
	if err != nil {
		return fmt.Errorf("to know which ports the running kubelet uses: %w", err)
	}

	return a.checkPrerequisites(ctx, l, last)
}

// CheckHost returns a problem of the host that would block a launch: containerd is down, or its files cannot be written.
func (a Admission) CheckHost(ctx context.Context, l *launch.Launch) error {
	if err := a.checkRuntime(ctx, l); err != nil {
		return err
	}

	return a.deps.Files.Probe(l)
}

func (a Admission) checkRuntime(ctx context.Context, l *launch.Launch) error {
	if err := a.deps.Probes.Runtime(ctx, l.RuntimeEndpoint()); err != nil {
		return reason.With(reason.RuntimeUnavailable, reconcile.Waiting("containerd: %v", err))
	}

	return nil
}

// checkPrerequisites requires a credential and free ports, except those of the kubelet that l replaces.
// Another program on the health port would answer the probe in the kubelet's place.
func (a Admission) checkPrerequisites(ctx context.Context, l, replaced *launch.Launch) error {
	for _, address := range l.Listeners() {
		host, port, _ := net.SplitHostPort(address)

		if replaced != nil && slices.ContainsFunc(replaced.Listeners(), func(taken string) bool { return strings.HasSuffix(taken, ":"+port) }) {
			port = "0" // check only the address
		}

		if err := a.deps.Probes.CanBind(ctx, net.JoinHostPort(host, port)); errors.Is(err, syscall.EADDRINUSE) {
			return reason.With(reason.PortInUse, fmt.Errorf("port %s to be free; `keelson doctor` names the program that has it, and `systemctl disable --now kubelet` stops a packaged kubelet", port))
		} else if err != nil {
			return fmt.Errorf("the address %s to listen on (%w); check address and healthzBindAddress", host, err)
		}
	}

	if !a.deps.Files.CanJoin(l, time.Now()) {
		return fmt.Errorf("a bootstrap token, since the node has no certificate as %q in this cluster; set cluster.token", l.Nodename())
	}

	return nil
}

// Probes are the checks that the supervisor makes over sockets.
type Probes interface {
	// Runtime fails unless the container runtime could serve a kubelet.
	Runtime(ctx context.Context, endpoint string) error
	// CanBind fails if an address cannot be bound.
	CanBind(ctx context.Context, address string) error
	Health(ctx context.Context, address string) error
}

// Sockets implements Probes on a real host.
type Sockets struct{}

// Runtime implements Probes.
func (Sockets) Runtime(ctx context.Context, endpoint string) error {
	_, err := cri.Inspect(ctx, endpoint)

	return err
}

// CanBind implements Probes.
func (Sockets) CanBind(ctx context.Context, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}

	return listener.Close()
}

// Health implements Probes.
func (Sockets) Health(ctx context.Context, address string) error {
	const timeout = 2 * time.Second

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/healthz", nil)
	if err != nil {
		return err
	}

	// A separate transport ignores the environment's proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if ctx.Err() != nil && err != nil {
		return fmt.Errorf("%s gave no answer in %s", address, timeout)
	} else if err != nil {
		return err
	}

	_ = response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", address, response.Status)
	}

	return nil
}
