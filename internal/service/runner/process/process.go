//go:build linux

// Package process runs the kubelet as a plain process, from a private copy of a binary on the host.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/proc"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Backend is the runner.Backend for binaries.
type Backend struct {
	StateDir string

	sums checksums
	// versions holds each copy's, by its path.
	versions sync.Map
}

func (w *Backend) owner() proc.Owner { return proc.Owner{Runner: "process", StateDir: w.StateDir} }

// Prepare implements runner.Runner.
func (w *Backend) Prepare(_ context.Context, l *launch.Launch) error {
	if _, err := os.Stat(l.Spec.Binary); err != nil {
		return reconcile.Waiting("the kubelet's pinned copy %s, which is gone; `keelson apply` pins it again", l.Spec.Binary)
	}

	return nil
}

// Start implements runner.Runner. In a session of its own, the kubelet gets no signal meant for the agent.
func (w *Backend) Start(_ context.Context, l *launch.Launch) (runner.Kubelet, error) {
	log, err := kubeletlog.In(w.StateDir).Open()
	if err != nil {
		return nil, err
	}

	defer func() { _ = log.Close() }()

	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}

	defer func() { _ = null.Close() }()

	started := time.Now().Truncate(time.Millisecond)

	child, err := os.StartProcess(l.Spec.Binary, append([]string{l.Spec.Binary}, l.Spec.Args...), &os.ProcAttr{
		Dir:   "/",
		Env:   append(proc.Inherited(), w.owner().Environment(l.Digest, started)...),
		Files: []*os.File{null, log, log},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return nil, fmt.Errorf("start the kubelet: %w", err)
	}

	held, err := proc.Open(runner.Info{PID: child.Pid, Digest: l.Digest, Started: started})
	if err != nil {
		err = errors.Join(err, child.Kill())
		_, _ = child.Wait()

		return nil, err
	}

	_ = child.Release()

	return held, nil
}

// Reattach implements runner.Runner.
func (w *Backend) Reattach(context.Context) (runner.Kubelet, error) {
	found, err := w.owner().Find()
	if found == nil {
		return nil, err
	}

	return found, nil
}
