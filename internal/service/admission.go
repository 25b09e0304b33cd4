package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Last returns what a kubelet was last run with, or nil. It may be called from any goroutine.
func (s *Supervisor) Last() *launch.Launch { return s.loadLaunch() }

// LastLaunch returns what a kubelet was last run with, or nil if none ever was. It fails if the
// record exists and cannot be read. It may be called from any goroutine.
func (s *Supervisor) LastLaunch() (*launch.Launch, error) {
	var stored launch.Launch

	if err := s.load("launch.json", &stored); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the record of the running kubelet, launch.json in %s: %w; `keelson service restart` writes it again", s.StateDir, err)
	}

	return launch.New(stored.Spec, stored.Secrets, stored.Pods)
}

// NeedsToken reports whether a kubelet would have to join anew. It may be called from any goroutine.
func (s *Supervisor) NeedsToken(l *launch.Launch) bool {
	tokenless := *l
	tokenless.Secrets.BootstrapToken = ""

	return !s.Files.CanJoin(&tokenless, time.Now())
}

// Admit says what a launch lacks to take the place of the last one. The error follows "needs".
// It may be called from any goroutine.
func (s *Supervisor) Admit(ctx context.Context, l *launch.Launch) error {
	return s.lacks(ctx, l, s.loadLaunch())
}

// Obstructed names a fault of the host that would hold up a launch. It may be called from any goroutine.
func (s *Supervisor) Obstructed(ctx context.Context, l *launch.Launch) error {
	if err := s.Probes.Runtime(ctx, l.RuntimeEndpoint()); err != nil {
		return reason.With(reason.RuntimeUnavailable, reconcile.Waiting("containerd: %v", err))
	}

	return s.Files.Probe(l)
}

// lacks leaves out the ports of the kubelet that is running, if one is. A stranger on the health
// port would answer for ours.
func (s *Supervisor) lacks(ctx context.Context, l, running *launch.Launch) error {
	for _, address := range l.Listeners() {
		host, port, _ := net.SplitHostPort(address)

		if running != nil && slices.ContainsFunc(running.Listeners(), func(taken string) bool { return strings.HasSuffix(taken, ":"+port) }) {
			port = "0"
		}

		if err := s.Probes.Vacant(ctx, net.JoinHostPort(host, port)); errors.Is(err, syscall.EADDRINUSE) {
			return reason.With(reason.PortInUse, fmt.Errorf("port %s to be free; `keelson doctor` names the program that has it, and a packaged kubelet ends with `systemctl disable --now kubelet`", port))
		} else if err != nil {
			return fmt.Errorf("the address %s to listen on (%w); check address and healthzBindAddress", host, err)
		}
	}

	if !s.Files.CanJoin(l, time.Now()) {
		return fmt.Errorf("a bootstrap token, since the node has no certificate as %q in this cluster; set cluster.token", l.Nodename())
	}

	return nil
}

// ready checks, without touching anything that a running kubelet uses, that l could start.
func (s *Supervisor) ready(ctx context.Context, l *launch.Launch) error {
	var running *launch.Launch
	if s.run != nil {
		running = cmp.Or(s.current, l)
	}

	if err := s.lacks(ctx, l, running); err != nil {
		return reconcile.Waiting("%w", err)
	}

	if err := s.Probes.Runtime(ctx, l.RuntimeEndpoint()); err != nil {
		return reason.With(reason.RuntimeUnavailable, reconcile.Waiting("containerd: %v", err))
	}

	s.stopClock()
	defer s.startClock()

	return s.Runner.Prepare(ctx, l)
}
