// Package apply is the one road that a config takes: validate, prepare, try, probation, and keep
// or roll back. It lives outside the controller runtime, and is the only writer of MachineConfig and Revision.
//
// A crash at any point ends in the old revision or the new one, whole, since a change becomes the
// good one by a single write, and the config directory follows from what that write holds.
package apply

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Name is the ID of the loop's ControllerStatus, and the owner of what it writes.
const Name = "config.ChangeLoop"

// Supervisor is what the loop asks of the service layer.
type Supervisor interface {
	Paused() bool
	// Reserve has an operator's orders refused for a reason, until that is "".
	Reserve(reason string)
	// LastLaunch is nil on a node that has never run a kubelet, and so has nothing to lose.
	LastLaunch() (*launch.Launch, error)
	// Admit says what a launch needs, and lacks, to take the place of the last one.
	Admit(context.Context, *launch.Launch) error
	// Obstructed names a fault of the host, which a change must not be blamed for.
	Obstructed(context.Context, *launch.Launch) error
	NeedsToken(*launch.Launch) bool
	// BootID differs after each boot of the host.
	BootID() string
}

// HostChecker is what the loop asks of the host, beyond its facts.
type HostChecker interface {
	// Obstacles says what is certain to stop a spec, given the runtime's cgroup driver.
	Obstacles(spec k8s.KubeletSpecSpec, runtimeDriver string) kubelet.Findings
	Reach(ctx context.Context, l *launch.Launch, useToken bool) kubelet.Findings
	Usage(context.Context, *launch.Launch) map[string]launch.Usage
	Pods(context.Context, *launch.Launch) ([]cri.Pod, error)
}

// Cluster is what the loop asks of Kubernetes.
type Cluster interface {
	// Hold keeps the cordon that DrainHeld sets, until it is released.
	Hold() (release func())
	DrainHeld(ctx context.Context, timeout time.Duration, progress func(string)) error
	Announce(warning bool, reason, message string)
}

// Deps is all that the loop touches.
type Deps struct {
	ConfigDir, StateDir string

	Disk        fsutil.Disk
	State       state.State
	Host        host.Source
	HostChecker HostChecker
	Kubelets    runner.Pinner
	Supervisor  Supervisor
	Cluster     Cluster
	Logger      *zap.Logger
	// Redact takes secrets out of a reason before it is stored: the next agent will not know a failed revision's.
	Redact func(string) string
	// Observe, if set, is told each outcome.
	Observe func(outcome string)
}

// Loop makes changes, one at a time.
type Loop struct {
	Deps

	dir      configdir.Dir
	store    store
	requests chan *change

	// good is the revision to go back to, and active the one that runs; they differ during a trial.
	// Others read these three, so each is replaced, never changed. They may be nil.
	good, active atomic.Pointer[revision]
	staged       atomic.Pointer[staged]

	// The rest is for Run's goroutine alone.
	next *change
	// pending is an unattended change that has yet to go through.
	pending *change
	// history is oldest first, and without the files.
	history    []revision
	lastNumber uint64
	// heldBack is set while the controllers have not been given the good revision.
	heldBack bool
	// pruned is set once the pinned kubelets have been cleared of what the last agent left.
	pruned bool
	// since is when the loop started.
	since time.Time
	// returning is a revision whose rollback the last agent did not see through.
	returning *revision
	// uncordon is set while a change holds a cordon.
	uncordon func()
	// verdict is what the directory came to when it was last read.
	verdict error
	// cautions are the warnings about the config that was last taken or read.
	cautions []string
	status   runtime.ControllerStatusSpec
}

// New makes a loop.
func New(edges Deps) *Loop {
	return &Loop{
		Deps: edges, requests: make(chan *change),
		dir: configdir.Dir{Path: edges.ConfigDir, Disk: edges.Disk}, store: store{edges.StateDir, edges.Disk},
	}
}

// Run activates the last good revision, tries the directory, and serves requests until ctx ends.
func (l *Loop) Run(ctx context.Context) error {
	if err := l.restore(ctx); err != nil {
		return err
	}

	for l.next = l.newChange(Request{Cause: Start}); ctx.Err() == nil; {
		if c := l.next; c != nil {
			l.next = nil
			c.run(ctx)
		} else {
			l.idle(ctx)
		}
	}

	return nil
}

// idle does what falls due between requests.
func (l *Loop) idle(ctx context.Context) {
	switch active := l.active.Load(); {
	case active != nil && active.Stage == unconfirmed:
		if l.sleep(ctx, active.timeLeft()) {
			l.conclude(Event{Outcome: RolledBack, Message: l.goBack(ctx, *active, notConfirmed)})
		}
	case l.pending != nil:
		if l.sleep(ctx, time.Until(l.pending.retryAt)) {
			l.pending.attempt(ctx)
		}
	case l.returning != nil:
		l.seeThrough(ctx)
	case active != nil && active.Stage == unproven:
		if l.prove(ctx, true, func(string) {}) != nil {
			l.sleep(ctx, time.Second)
		}
	default:
		l.interruptible(ctx, func(ctx context.Context) { <-ctx.Done() })
	}
}

// interruptible does work that gives way to the next request, which may well be its cure.
func (l *Loop) interruptible(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	arrived, requests := make(chan *change), l.requests

	if l.next != nil {
		requests = nil

		cancel()
	}

	go func(next *change) {
		select {
		case next = <-requests:
			cancel()
		case <-ctx.Done():
		}

		arrived <- next
	}(l.next)

	work(ctx)
	cancel()

	l.next = <-arrived
}

// sleep is false if it is interrupted.
func (l *Loop) sleep(ctx context.Context, d time.Duration) (slept bool) {
	l.interruptible(ctx, func(ctx context.Context) {
		select {
		case <-time.After(d):
			slept = true
		case <-ctx.Done():
		}
	})

	return slept
}
