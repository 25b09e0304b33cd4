// Package service keeps a kubelet running. The Supervisor decides what happens when, and the
// subpackages act on the host. controllers/kubelet feeds it the KubeletSpec.
package service

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Deps are the parts of the host that a supervisor uses.
type Deps struct {
	Runner   runner.Runner
	Probes   Probes
	Files    files.Tree
	StateDir string
	Timeline *eventlog.Log
}

// Supervisor starts, probes, restarts and stops the kubelet. Only its controller may call Sync
// and Watch. The other methods are safe to call from any goroutine.
type Supervisor struct {
	Prerequisites
	commandQueue
	*stateStore

	lifecycle lifecycle
}

// New makes a supervisor, and loads the pause or stop that an earlier agent stored.
func New(deps Deps) (*Supervisor, error) {
	store := openStore(deps.StateDir, deps.Files.Root)
	admission, wake := Prerequisites{deps, store}, make(wakeups, 1)

	return &Supervisor{
		Prerequisites: admission, stateStore: store,
		commandQueue: commandQueue{lock: semaphore.NewWeighted(1), pending: make(chan *request, 1), wakeups: wake},
		lifecycle: lifecycle{
			Prerequisites: admission, wakeups: wake, state: waiting,
			files: fileSyncer{tree: deps.Files, repairs: store.repairs, timeline: deps.Timeline}, log: kubeletlog.In(deps.StateDir),
		},
	}, nil
}

// LaunchReader builds the desired launch from a controller's inputs.
type LaunchReader func(context.Context, *reconcile.Step) (*launch.Launch, error)

// Sync is one step of the controller: it executes a pending command, moves the kubelet towards the launch
// that read returns, and publishes the Service. It never waits for the kubelet. While read fails, the
// previous launch stays in effect. The error says why the kubelet is not running as desired.
func (s *Supervisor) Sync(ctx context.Context, step *reconcile.Step, read LaunchReader) error {
	s.lifecycle.busySince.Store(new(time.Now()))
	defer s.lifecycle.busySince.Store(nil)

	// The request is taken before the inputs are read, so that Forget never comes with a spec that was deleted before it.
	request := s.takeRequest()
	if request != nil {
		defer close(request.done)
	}

	l, inputErr := read(ctx, step)
	err := cmp.Or(s.lifecycle.sync(ctx, step, request, target{l, step.Revision()}), inputErr)
	s.reportRepairs(step, s.deps.Timeline)

	service := runtime.NewService(runtime.KubeletServiceID, s.lifecycle.describe(err))

	// The status carries the step's revision, and a failure under it rolls that revision back. So
	// until all its inputs have arrived, what is wrong with the previous launch shows only in the Service.
	if inputErr != nil && step.Revision() != s.lifecycle.desired.revision {
		err = inputErr
	}

	return cmp.Or(reconcile.Put(ctx, step, service), err)
}

// Busy returns how long the current Sync has been running, or 0. An image pull does not count,
// because it may take any length of time.
func (s *Supervisor) Busy() time.Duration {
	if since := s.lifecycle.busySince.Load(); since != nil {
		return time.Since(*since)
	}

	return 0
}

// Watch calls wake whenever a command arrives or the kubelet exits, until ctx ends.
func (s *Supervisor) Watch(ctx context.Context, wake func()) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.wakeups:
			wake()
		}
	}
}

// wakeups carries requests for a Sync to Watch. One that is pending stands for any number.
type wakeups chan struct{}

func (w wakeups) notify() {
	select {
	case w <- struct{}{}:
	default:
	}
}
