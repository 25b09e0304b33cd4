// Package sandbox runs throwaway Linux hosts and a Kubernetes control plane in
// namespaces, so that a real kubelet can run without altering the machine.
//
// A program that uses it calls Main first. docs/sandbox.md describes what is
// isolated and how it is cleaned up.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// Sandbox is a private network with hosts and at most one cluster on it. Its
// methods may be called concurrently. The context given to New or to a Start
// method covers the start only; what was started runs until it is closed.
type Sandbox struct {
	bins    provision.Binaries
	dir     string
	lock    *os.File
	janitor *janitor
	cgroups cgroupPlan
	hub     *netns // has the bridge and the control plane

	registry *Registry

	// life is held for reading by each start, so that Close sees all they made.
	life   sync.RWMutex
	closed bool

	cluster atomic.Pointer[Cluster]

	mu    sync.Mutex
	hosts []*Host // closed ones too: a host's index gives its address
}

// Check says why a sandbox cannot run here, or returns nil.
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

// New removes what crashed runs left, and creates an empty sandbox under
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
	if err := sweep(base); err != nil {
		return nil, fmt.Errorf("remove an earlier sandbox: %w", err)
	}
	s := &Sandbox{bins: bins}
	if s.dir, s.lock, err = claimDir(base); err != nil {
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

// Close ends and removes all that is in the sandbox, once starts in progress
// have returned. Further calls do nothing.
func (s *Sandbox) Close() error {
	s.life.Lock()
	defer s.life.Unlock()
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
		errs = append(errs, s.janitor.dismiss())
	}
	return errors.Join(append(errs, s.lock.Close())...)
}
