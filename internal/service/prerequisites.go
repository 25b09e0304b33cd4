package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Prerequisites checks whether a launch could start on this host, without disturbing the running kubelet.
type Prerequisites struct {
	deps  Deps
	store *stateStore
}

// NeedsToken reports whether the kubelet would need a bootstrap token to join.
func (p Prerequisites) NeedsToken(l *launch.Launch) bool {
	tokenless := *l
	tokenless.Secrets.BootstrapToken = ""

	return !p.deps.Files.CanJoin(&tokenless, time.Now())
}

// Admit returns what a launch needs before it can replace the last one. The error's text follows "needs".
func (p Prerequisites) Admit(ctx context.Context, l *launch.Launch) error {
	last, err := p.store.LastLaunch()
	if err != nil {
		return fmt.Errorf("the record of the running kubelet's ports: %w", err)
	}

	return p.checkPrerequisites(ctx, l, last)
}

// CheckHost returns a problem of the host that would block a launch: containerd is down, or its files cannot be written.
func (p Prerequisites) CheckHost(ctx context.Context, l *launch.Launch) error {
	if err := p.checkRuntime(ctx, l); err != nil {
		return err
	}

	return p.deps.Files.Probe(l)
}

func (p Prerequisites) checkRuntime(ctx context.Context, l *launch.Launch) error {
	if err := p.deps.Probes.Runtime(ctx, l.RuntimeEndpoint()); err != nil {
		return reason.With(reason.RuntimeUnavailable, reconcile.Waiting("containerd: %v", err))
	}

	return nil
}

// checkPrerequisites requires a credential and free ports, except those of the kubelet that l replaces.
// Another program on the health port would answer the probe in the kubelet's place.
func (p Prerequisites) checkPrerequisites(ctx context.Context, l, replaced *launch.Launch) error {
	for _, address := range l.Listeners() {
		host, port, _ := net.SplitHostPort(address)

		if replaced != nil && slices.ContainsFunc(replaced.Listeners(), func(taken string) bool { return strings.HasSuffix(taken, ":"+port) }) {
			port = "0" // check only the address
		}

		if err := p.deps.Probes.CanBind(ctx, net.JoinHostPort(host, port)); errors.Is(err, syscall.EADDRINUSE) {
			return reason.With(reason.PortInUse, fmt.Errorf("port %s to be free; `keelson doctor` names the program that has it, and `systemctl disable --now kubelet` stops a packaged kubelet", port))
		} else if err != nil {
			return fmt.Errorf("the address %s to listen on (%w); check address and healthzBindAddress", host, err)
		}
	}

	if !p.deps.Files.CanJoin(l, time.Now()) {
		return fmt.Errorf("a bootstrap token, since the node has no certificate as %q in this cluster; set cluster.token", l.Nodename())
	}

	return nil
}
