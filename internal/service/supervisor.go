package service

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// The delay after an exit doubles from the first to the last.
	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 30 * time.Second
	// stableAfter is how long a run has to last for the backoff to start over.
	stableAfter = 30 * time.Second
	// stopTimeout is the time between SIGTERM and SIGKILL.
	stopTimeout        = 10 * time.Second
	retryAfterFallback = time.Minute
	// lookAgain is how often a missing prerequisite is looked for.
	lookAgain = 250 * time.Millisecond
)

// Deps is all that a supervisor touches.
type Deps struct {
	Runner   runner.Runner
	Probes   Probes
	Files    files.Tree
	StateDir string
}

// Supervisor is a state machine that its controller's step advances. It never blocks on the
// kubelet, and only the step touches its state.
type Supervisor struct {
	Deps

	log         kubeletlog.File
	events      chan struct{}
	requests    chan request
	paused      atomic.Bool
	reservation reservation
	busySince   atomic.Pointer[time.Time]

	orders        orders
	ordersUnsaved bool
	adopted       bool
	// wanted is what should run, and current what was started last; either may be nil.
	wanted, current *launch.Launch
	wantedRevision  uint64
	run             *run
	inputs          inputs
	inspected       inspection

	starts    int
	failures  int // since the last stable run
	notBefore time.Time
	lastExit  *runtime.Exit
	// obstacle is what kept wanted from starting in place of current, which runs on until retryAt.
	obstacle error
	retryAt  time.Time
}

// run is a kubelet that has not been seen to end yet.
type run struct {
	runner.Kubelet
	health

	revision  uint64
	exit      chan runner.Exit
	logOffset int64
	// logLost is why its output goes nowhere, if it does.
	logLost error
	joined  bool
	// stopReason is set once it has been told to stop, and stopIsFailure if that counts as a crash.
	stopReason    string
	stopIsFailure bool
	killAt        time.Time
}

// New makes a supervisor, under the orders that were stored.
func New(edges Deps) (*Supervisor, error) {
	s := &Supervisor{Deps: edges, log: kubeletlog.In(edges.StateDir), events: make(chan struct{}, 1), requests: make(chan request, 16)}

	return s, s.loadOrders()
}

func (s *Supervisor) adopt(ctx context.Context, step *reconcile.Step) error {
	if s.adopted {
		return nil
	}

	kubelet, err := s.Runner.Reattach(ctx)
	if err != nil {
		return fmt.Errorf("look for a running kubelet: %w", err)
	}

	s.adopted = true

	// The stored launch is wanted only to carry on: otherwise it is for today's facts to decide.
	if s.current = s.loadLaunch(); s.current != nil && (s.orders.Paused || kubelet != nil && kubelet.Info().Digest == s.current.Digest) {
		s.wanted = s.current
	}

	if kubelet != nil {
		step.Logger.Info("adopted the running kubelet", zap.Int("pid", kubelet.Info().PID))
		s.track(ctx, kubelet, s.log.Size())
	}

	return nil
}

func (s *Supervisor) want(l *launch.Launch, revision uint64) {
	if s.wanted == nil || s.wanted.Digest != l.Digest {
		s.failures, s.notBefore, s.retryAt = 0, time.Time{}, time.Time{}
	}

	s.wanted, s.wantedRevision = l, revision

	if s.run != nil && s.run.Info().Digest == l.Digest {
		s.run.revision = revision
	}
}

// revisionOf is 0 for a launch that is no longer wanted.
func (s *Supervisor) revisionOf(l *launch.Launch) uint64 {
	if l != s.wanted {
		return 0
	}

	return s.wantedRevision
}

func (s *Supervisor) track(ctx context.Context, kubelet runner.Kubelet, logOffset int64) {
	exit := make(chan runner.Exit, 1)
	s.run = &run{Kubelet: kubelet, exit: exit, logOffset: logOffset, health: health{since: time.Now()}}
	s.starts++

	go func() {
		if how, err := kubelet.Wait(ctx); err == nil {
			exit <- how

			s.notify()
		}
	}()
}

// drive moves towards what is wanted. It returns nil only when all is well.
func (s *Supervisor) drive(ctx context.Context, step *reconcile.Step) error {
	if err := s.log.Rotate(); err != nil {
		step.Warn("rotate the kubelet's log: " + err.Error())
	}

	if s.run != nil {
		return s.tend(ctx, step)
	}

	switch wait := time.Until(s.notBefore); {
	case s.orders.Stopped != "":
		return reason.With(reason.KubeletStopped, reconcile.Waiting("`keelson service start`: an operator stopped the kubelet"))
	case s.wanted == nil && s.orders.Paused:
		return reason.With(reason.Paused, reconcile.Waiting("`keelson resume`: the node is paused"))
	case s.wanted == nil:
		return nil // the inputs say why
	case wait > 0:
		step.After(wait)

		return s.crashing()
	}

	err := s.start(ctx, step, s.wanted)

	// Rather than none, run what ran before. Each further try costs a restart, so they are rare.
	if err != nil && s.current != nil && s.current.Digest != s.wanted.Digest && s.start(ctx, step, s.current) == nil {
		s.obstacle, s.retryAt = err, time.Now().Add(retryAfterFallback)
		s.lastExit = s.failedStart(s.wanted, err)
	}

	if step.After(lookAgain); err != nil {
		return err
	}

	return s.checkHealth(ctx, step)
}

func (s *Supervisor) start(ctx context.Context, step *reconcile.Step, l *launch.Launch) error {
	// This comes before any write: another kubelet's files are not ours to change.
	if err := s.ready(ctx, l); err != nil {
		return err
	}

	var lastError string
	if s.lastExit != nil && s.failures > 0 {
		lastError = s.lastExit.Reason
	}

	// While paused, the files are the operator's. Tunables are not files: a boot resets them.
	prepare := func() (files.Changes, error) { return s.Files.Prepare(l, lastError, time.Now()) }
	if s.orders.Paused {
		prepare = func() (files.Changes, error) { return s.Files.SetTunables(l) }
	}

	s.inspected = inspection{}

	changes, err := prepare()
	if logChanges(step, changes); err != nil {
		return err
	}

	logOffset := s.log.Size()

	// A kubelet that reads hand-edited files gets a digest of its own, so that it is replaced after the pause.
	started := *l
	if s.orders.Paused && s.Files.Edited(l) {
		started.Digest += "-edited"
	}

	kubelet, err := s.Runner.Start(ctx, &started)
	if err != nil {
		s.failed(s.failedStart(l, err))

		return err
	}

	step.Logger.Info("started the kubelet", zap.Int("pid", kubelet.Info().PID), zap.String("version", l.Spec.Version))
	s.track(ctx, kubelet, logOffset)
	s.run.revision = s.revisionOf(l)
	s.setCurrent(step, l)

	return nil
}

func logChanges(step *reconcile.Step, changes files.Changes) {
	for _, done := range changes.Done {
		step.Logger.Info(done)
	}
}

// tend looks after a kubelet that is running.
func (s *Supervisor) tend(ctx context.Context, step *reconcile.Step) error {
	var err error

	if s.run.logLost = cmp.Or(s.run.logLost, s.log.Check()); s.run.logLost != nil {
		step.Warn(fmt.Sprintf("the kubelet's output is being lost (%v); once that is mended, run `keelson service restart`", s.run.logLost))
	}

	switch {
	case s.run.stopReason != "":
	case s.orders.Stopped != "":
		s.stop(step, "an operator stopped it")
	case s.wanted != nil && !s.orders.Paused:
		err = s.converge(ctx, step)
	}

	if s.run.stopReason == "" {
		err = cmp.Or(err, s.checkHealth(ctx, step))
	}

	if s.run.stopReason == "" {
		return err
	}

	if wait := time.Until(s.run.killAt); wait > 0 {
		step.After(wait)
	} else if err := s.run.Signal(syscall.SIGKILL); err != nil {
		return fmt.Errorf("kill the kubelet: %w", err)
	}

	return reconcile.Waiting("the kubelet to stop: %s", s.run.stopReason)
}

// converge keeps the files right, and stops the kubelet once its successor is ready to start.
func (s *Supervisor) converge(ctx context.Context, step *reconcile.Step) error {
	outdated := s.run.Info().Digest != s.wanted.Digest
	if outdated {
		err := s.obstacle
		if !time.Now().Before(s.retryAt) {
			err = s.ready(ctx, s.wanted)
		}

		if err != nil {
			step.After(lookAgain)
			s.repairCurrent(step)

			return err
		}
	}

	changes, err := s.sync(s.wanted)
	logChanges(step, changes)

	switch reason := cmp.Or(changes.Restart, s.needsBootstrap()); {
	case outdated && err != nil:
	case outdated:
		s.stop(step, "its spec changed")
	case reason != "":
		s.stop(step, reason)
	default:
		s.setCurrent(step, s.wanted)
	}

	return err
}

// repairCurrent looks after the files of a kubelet whose successor has to wait.
func (s *Supervisor) repairCurrent(step *reconcile.Step) {
	if s.current != nil && s.current.Digest == s.run.Info().Digest {
		changes, err := s.sync(s.current)
		if logChanges(step, changes); err != nil {
			step.Warn(err.Error())
		}
	}
}

// needsBootstrap gives the reason, if this run has lost its certificate. Only a start bootstraps.
func (s *Supervisor) needsBootstrap() string {
	switch expires := s.credentials(s.wanted).ClientExpires; {
	case expires.After(s.run.Info().Started) && expires.Before(time.Now()):
		return "its client certificate expired"
	case expires.IsZero() && s.run.joined && s.Files.CanJoin(s.wanted, time.Now()):
		return "its client certificate was removed"
	default:
		s.run.joined = s.run.joined || !expires.IsZero()

		return ""
	}
}
