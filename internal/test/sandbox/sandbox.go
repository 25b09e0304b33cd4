// Package sandbox runs throwaway Linux hosts and a Kubernetes control plane in
// namespaces, so that a real kubelet can run without altering the machine.
//
// In this package, "host" is a throwaway host and "machine" is the real system
// that runs it. A program must call Main first. docs/sandbox.md describes what
// is isolated and how it is cleaned up.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// Sandbox is a private network with hosts and at most one cluster on it. Its
// methods may be called concurrently. The context passed to New or a Start
// method limits only the start; what was started runs until it is closed.
type Sandbox struct {
	bins    provision.Binaries
	dir     string
	lock    *os.File
	janitor *exec.Cmd
	cgroups cgroupPlan
	hub     *netns // the namespace of the bridge and the control plane

	registry *Registry

	// lifecycle is read-locked by each start, so that Close waits for it and removes what it created.
	lifecycle sync.RWMutex
	closed    bool

	cluster atomic.Pointer[Cluster]

	mu    sync.Mutex
	hosts []*Host // includes closed hosts, because a host's index determines its address
}

// Check returns an error if a sandbox cannot run on this machine.
func Check() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("a sandbox needs Linux, and this is %s", runtime.GOOS)
	}
	if os.Geteuid() != 0 {
		return errors.New("a sandbox needs root, to create namespaces and cgroups")
	}
	probe, err := newNetns()
	if err != nil {
		return fmt.Errorf("a sandbox needs CAP_SYS_ADMIN, which a container has only if privileged: %w", err)
	}
	return probe.close()
}

// New removes the sandboxes of crashed runs, and creates an empty sandbox under
// $TMPDIR, or /var/tmp if that is not set.
func New(ctx context.Context, bins provision.Binaries) (*Sandbox, error) {
	if isHelper() {
		return nil, errors.New("call sandbox.Main first in main or TestMain")
	}
	if err := Check(); err != nil {
		return nil, err
	}
	base, err := baseDir()
	if err != nil {
		return nil, err
	}
	if err := removeAbandoned(base); err != nil {
		return nil, fmt.Errorf("remove an earlier sandbox: %w", err)
	}
	s := &Sandbox{bins: bins}
	if s.dir, s.lock, err = createLockedDir(base); err != nil {
		return nil, fmt.Errorf("create the sandbox's directory: %w", err)
	}
	if err := s.setUp(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("create a sandbox: %w", err), s.Close())
	}
	return s, nil
}

func (s *Sandbox) setUp(ctx context.Context) (err error) {
	if s.janitor, err = startJanitor(ctx, s.dir, s.lock); err != nil {
		return err
	}
	if s.cgroups, err = createCgroups(s.dir); err != nil {
		return err
	}
	if s.hub, err = newNetns(); err != nil {
		return err
	}
	s.registry = newRegistry(s.hub)
	if err := s.setUpHub(ctx); err != nil {
		return err
	}
	if err := os.Mkdir(s.sharedDir(), 0o755); err != nil {
		return err
	}
	return writeImage(ctx, s.bins.Busybox, s.imageFile())
}

// Dir is where the sandbox keeps its files and logs until it is closed.
func (s *Sandbox) Dir() string { return s.dir }

// sharedDir is visible in every host, read-only and under the same path.
func (s *Sandbox) sharedDir() string { return filepath.Join(s.dir, "shared") }

func (s *Sandbox) imageFile() string { return filepath.Join(s.sharedDir(), "busybox.tar") }

var errClosed = errors.New("the sandbox is closed")

// Close waits for any start in progress, and then stops and removes everything
// in the sandbox. Further calls do nothing.
func (s *Sandbox) Close() error {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true

	var errs []error
	for _, host := range slices.Backward(s.hosts) {
		errs = append(errs, host.Close())
	}
	if cluster := s.cluster.Load(); cluster != nil {
		errs = append(errs, cluster.stop())
	}
	if s.hub != nil {
		errs = append(errs, s.registry.Stop(), s.hub.close())
	}
	errs = append(errs, removeSandbox(s.dir))
	if s.janitor != nil {
		errs = append(errs, stopJanitor(s.janitor))
	}
	return errors.Join(append(errs, s.lock.Close())...)
}
