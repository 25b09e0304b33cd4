// Package change is the one road that a config takes to become active: validate, prepare, record.
// It lives outside the controller runtime, and is the only writer of MachineConfig and Revision.
package change

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/host"
	"github.com/keelson-project/keelson/internal/launch"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Name is the ID of the loop's ControllerStatus, and the owner of what it writes.
const Name = "config.ChangeLoop"

// Cause is what made the agent read the directory.
type Cause string

// The causes. Only Apply takes a kubelet that has replaced the pinned one.
const (
	Start  Cause = "start"
	Reload Cause = "reload"
	Apply  Cause = "apply"
)

// Outcome is how a change ended.
type Outcome int

// The outcomes.
const (
	InProgress Outcome = iota
	Unchanged
	Applied
	Refused
	// Pending is for a change that is tried again until it ends otherwise, or another takes its place.
	Pending
)

// Event is a change's progress, or its outcome.
type Event struct {
	Outcome Outcome
	Message string
	// Revision is the active one.
	Revision uint64
	Warnings []string
}

// Supervisor is what the loop asks of the service layer.
type Supervisor interface {
	Paused() bool
	// HasRun tells a node that has something to lose.
	HasRun() bool
	// Admit says what a launch needs, and lacks, to take the place of the last one.
	Admit(context.Context, *launch.Launch) error
}

// Edges is all that the loop touches.
type Edges struct {
	ConfigDir, StateDir string

	State    state.State
	Host     host.Source
	Kubelets runner.Pinner
	// Obstacles says what on this host is certain to stop a spec, given the runtime's cgroup driver.
	Obstacles  func(k8s.KubeletSpecSpec, string) kubelet.Findings
	Supervisor Supervisor
	Logger     *zap.Logger
}

// Loop makes changes, one at a time.
type Loop struct {
	Edges

	store    store
	requests chan request
	// active is nil until there is a revision. It is replaced, never changed.
	active atomic.Pointer[revision]

	// These belong to the change under way.
	lastNumber uint64
	kept       []revision // oldest first, without their layers
	damage     []string
	// heldBack is the active revision's config, while the controllers have not been given it.
	heldBack *machineconfig.Config
	status   runtime.ControllerStatusSpec
}

type request struct {
	cause Cause
	// events has room for the outcome at all times.
	events chan Event
}

// New makes a loop.
func New(edges Edges) *Loop {
	return &Loop{Edges: edges, store: store(filepath.Join(edges.StateDir, "revisions")), requests: make(chan request)}
}

// Request has the directory read. The channel yields progress, then the outcome, and is closed;
// nobody has to listen.
func (l *Loop) Request(ctx context.Context, cause Cause) (<-chan Event, error) {
	r := newRequest(cause)

	select {
	case l.requests <- r:
		return r.events, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func newRequest(cause Cause) request { return request{cause, make(chan Event, 16)} }

// Run activates the last revision, tries the directory, and then serves requests until ctx ends.
func (l *Loop) Run(ctx context.Context) error {
	if err := l.restore(ctx); err != nil {
		return err
	}

	for next := newRequest(Start); ctx.Err() == nil; {
		next = l.serve(ctx, next)
	}

	return nil
}

// serve makes one change and returns the next request. A change that pulls or waits gives way to
// the next, which may well be the cure; any other is finished first.
func (l *Loop) serve(ctx context.Context, current request) request {
	changeCtx, cancel := context.WithCancel(ctx)
	yielding, done := make(chan struct{}), make(chan struct{})

	go func() {
		defer close(done)

		c := &change{Loop: l, request: current, yield: sync.OnceFunc(func() { close(yielding) })}
		c.run(changeCtx)
	}()

	defer func() {
		cancel()
		<-done
	}()

	select {
	case <-yielding:
	case <-ctx.Done():
	}

	select {
	case next := <-l.requests:
		return next
	case <-ctx.Done():
		return request{}
	}
}

// sleep is false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
