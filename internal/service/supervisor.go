// Package service keeps a kubelet running. The Supervisor decides what happens when, and the
// subpackages act on the host. controllers/kubelet feeds it the KubeletSpec and publishes its results.
package service

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Deps are the parts of the host that a supervisor uses.
type Deps struct {
	Runner   runner.Runner
	Probes   Probes
	Files    files.Tree
	StateDir string
}

// Supervisor starts, probes, restarts and stops the kubelet. Only its controller may call Sync,
// Watch and NextRequest. The other methods are safe to call from any goroutine.
type Supervisor struct {
	Admission
	commandQueue
	*stateStore

	lifecycle lifecycle
	wakeups   wakeups
}

// New makes a supervisor, and loads the pause or stop that an earlier agent stored.
func New(deps Deps) (*Supervisor, error) {
	store, err := openStore(deps.StateDir, deps.Files.Root)
	if err != nil {
		return nil, err
	}

	admission, wake := Admission{deps.Probes, deps.Files, store}, make(wakeups, 1)

	return &Supervisor{
		Admission: admission, stateStore: store, wakeups: wake,
		commandQueue: commandQueue{lock: semaphore.NewWeighted(1), pending: make(chan *Request, 1), wakeups: wake},
		lifecycle: lifecycle{
			runner: deps.Runner, probes: deps.Probes, admission: admission, store: store, wakeups: wake,
			files: fileSyncer{tree: deps.Files}, log: kubeletlog.In(deps.StateDir), state: waiting,
		},
	}, nil
}

// Desired is the launch that should run, and the config revision that it comes from.
type Desired struct {
	Launch   *launch.Launch
	Revision uint64
}

// Result is the outcome of one Sync.
type Result struct {
	Service  runtime.ServiceSpec
	Warnings []string
	// RequeueAfter is the time until the next Sync is due, or 0 if none is.
	RequeueAfter time.Duration
}

// pass is one call of Sync in progress.
type pass struct {
	Result

	logger *zap.Logger
}

func (p *pass) warn(message string) { p.Warnings = append(p.Warnings, message) }

// requeue only moves the next Sync earlier.
func (p *pass) requeue(delay time.Duration) {
	if delay = max(delay, time.Nanosecond); p.RequeueAfter == 0 || delay < p.RequeueAfter {
		p.RequeueAfter = delay
	}
}

// Sync executes the request, if there is one, and moves the kubelet one step towards desired. It never
// waits for the kubelet. Without a desired launch, the previous one stays in force. The error says why
// the kubelet is not running as desired, and the result is valid even then.
func (s *Supervisor) Sync(ctx context.Context, logger *zap.Logger, request *Request, desired Desired) (Result, error) {
	s.lifecycle.busySince.Store(new(time.Now()))
	defer s.lifecycle.busySince.Store(nil)

	p := &pass{logger: logger}
	err := s.lifecycle.sync(ctx, p, request, desired)
	p.Service = s.lifecycle.describe()

	return p.Result, err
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
