package apply

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Name is the ID of the loop's ControllerStatus, and the owner of the resources that it writes.
const Name = "config.ChangeLoop"

// Supervisor is what the loop needs from the service layer.
type Supervisor interface {
	preflight.Supervisor

	Paused() bool
	// BlockCommands makes operator commands fail with the given reason, until it is called with "".
	BlockCommands(reason string)
	// CheckHost returns a host fault that would stop any kubelet, and so must not be blamed on a change.
	CheckHost(context.Context, *launch.Launch) error
	// BootID changes with each boot of the host.
	BootID() string
}

// Cluster is what the loop needs from Kubernetes.
type Cluster interface {
	// Hold keeps the cordon that either drain sets, until it is released.
	Hold() (release func())
	DrainForChange(ctx context.Context, timeout time.Duration, progress, blocked func(string)) error
	DrainHeld(ctx context.Context, timeout time.Duration, progress func(string), only ...string) error
	ServerVersion(context.Context) (string, error)
	Announce(warning bool, reason, message string)
}

// NodeChecker is what the loop needs from package nodecheck.
type NodeChecker interface {
	Checks(before map[string]k8s.PodStatusSpec, current, previous []machineconfig.Check) ([]nodecheck.Check, error)
	HostChecks(from, to *machineconfig.Config) []nodecheck.Check
	StaticPodWarnings(context.Context) []string
	RemoveCanary() error
}

// Deps are the loop's dependencies.
type Deps struct {
	ConfigDir, StateDir string

	Disk         fsutil.Disk
	State        state.State
	Host         host.Source
	HostChecker  preflight.HostChecker
	HostSettings preflight.HostSettings
	NodeChecker  NodeChecker
	Kubelets     runner.Pinner
	Supervisor   Supervisor
	Cluster      Cluster
	Logger       *zap.Logger
	Timeline     *eventlog.Log
	// ProbeRegistry is called only for a config with mirrors or registry settings.
	ProbeRegistry preflight.RegistryProbe
	// Redact masks secrets in a rollback's reason before it is stored: the next agent will not know
	// the secrets of the failed revision.
	Redact func(string) string
	// Observe, if set, is called with each outcome.
	Observe func(outcome string)
}

// Loop applies changes, one at a time. Its exported methods are safe for concurrent use.
type Loop struct {
	*shared

	activator *activator
	runner    *changeRunner
	steps     clock.StepTimer
}

// shared is what the loop, the changeRunner and the activator share.
type shared struct {
	Deps

	queue   queue
	states  states
	store   *store.Store
	checker *preflight.Checker
	report  *reporter
	// probation is set in the state Probation. Other goroutines read it.
	probation atomic.Pointer[cancellable]
}

// New returns a loop. It does nothing until Run is called.
func New(deps Deps) *Loop {
	revisions := store.New(deps.StateDir, configdir.Dir{Path: deps.ConfigDir, Disk: deps.Disk})
	s := &shared{
		Deps:   deps,
		queue:  queue{jobs: make(chan job)},
		states: states{current: idle},
		store:  revisions,
		checker: &preflight.Checker{
			State: deps.State, Store: revisions, Host: deps.Host, HostChecker: deps.HostChecker, ProbeRegistry: deps.ProbeRegistry, HostSettings: deps.HostSettings,
			Kubelets: deps.Kubelets, Supervisor: deps.Supervisor, Cluster: deps.Cluster, AgentStarted: time.Now(),
		},
	}
	s.report = &reporter{Deps: &s.Deps, store: revisions}
	activator := &activator{shared: s}

	return &Loop{shared: s, activator: activator, runner: &changeRunner{shared: s, activator: activator}}
}

// Run activates the last good revision, applies the config directory, and serves requests until ctx ends.
func (l *Loop) Run(ctx context.Context) error {
	ctx = l.steps.Start(ctx)

	l.report.logError("remove the canary pod", l.NodeChecker.RemoveCanary())

	if err := l.activator.restore(ctx); err != nil {
		return err
	}

	l.runner.serveNext(Start)

	for ctx.Err() == nil {
		l.step(ctx)
	}

	if c := l.runner.inProgress; c != nil {
		l.runner.handleResult(ctx, c, Refused, ctx.Err())
	}

	// The client of an accepted request is waiting for a response.
	if l.queue.next != nil {
		l.queue.next(ctx)
	}

	return nil
}

// Busy returns how long the loop has been in a step that should be short, or 0 while it waits for
// something: a request, an image, a drain, the kubelet or the node checks.
func (l *Loop) Busy() time.Duration { return l.steps.Elapsed() }

// step serves one job, or does the work of the current state.
func (l *Loop) step(ctx context.Context) {
	if next := l.queue.next; next != nil && l.states.current.servesRequests() {
		l.queue.next = nil
		next(ctx)

		return
	}

	switch l.states.current {
	case idle:
		if l.store.Good().Provisional != nil {
			l.fire(provisionalFound)
		} else {
			l.waitForRequest(ctx)
		}
	case provisional:
		l.activator.judgeProvisional(ctx)
	case retrying:
		l.runner.retry(ctx)
	case onProbation:
		l.runner.runProbation(ctx)
	case awaitingConfirm:
		if tried := l.store.Active(); l.queue.wait(ctx, time.After(tried.TimeLeft())) {
			l.activator.startRollback(ctx, nil, *tried, notConfirmed, rollbackStarted)
		}
	case rollingBack:
		l.runner.finishRollback(ctx)
	case resumingRollback:
		l.activator.awaitResumedRollback(ctx)
	case unverified:
		if l.activator.verify(ctx, true, func(error) {}) != nil {
			l.queue.wait(ctx, time.After(time.Second))
		}
	}
}

// waitForRequest also notices when an edit that failed is undone, so that the status stops blaming it.
func (l *Loop) waitForRequest(ctx context.Context) {
	const interval = 5 * time.Second

	for l.report.lastErr != nil && filesDrift(l.store) != "" {
		l.report.editFailed = true

		if !l.queue.wait(ctx, time.After(interval)) {
			return
		}
	}

	if l.report.lastErr != nil && l.report.editFailed {
		l.report.lastErr, l.report.warnings = nil, nil
		l.report.status(ctx)
	}

	l.queue.wait(ctx, nil)
}

// Submit returns when the loop starts to serve the request; after that, ctx has no effect on it. The
// channel yields progress and then the outcome, unless the agent stops first. It is always closed, and
// need not be read.
func (l *Loop) Submit(ctx context.Context, r Request) (<-chan Event, error) {
	c := newChange(r, l.store)
	events := c.events // the loop sets c.events to nil when it has responded

	l.cancelProbation(c)

	return events, l.queue.submit(ctx, func(ctx context.Context) { l.runner.serve(ctx, c) })
}

// Prefetch makes a node with no config pin the kubelet on PATH, so that a first config, which most
// likely uses that one, does not wait for the copy. It returns when the loop starts on it.
func (l *Loop) Prefetch(ctx context.Context) {
	_ = l.queue.submit(ctx, func(ctx context.Context) {
		if !l.store.Good().Exists() && l.runner.pending == nil {
			// The first change will hit the same error, and report it.
			_, _ = l.Kubelets.Pin(ctx, &machineconfig.Config{}, config.Pin{}, func(string) {})
		}
	})
}

// Clear calls before and, if that succeeds, moves the history to a backup directory, deletes the
// MachineConfig and calls then. No other change runs in between. Afterwards it reads the config
// directory, as a new agent would.
func (l *Loop) Clear(ctx context.Context, backupDir string, before, then func() error) error {
	done := make(chan error, 1)
	if err := l.queue.submit(ctx, func(ctx context.Context) { done <- l.clear(ctx, backupDir, before, then) }); err != nil {
		return err
	}

	return <-done
}

func (l *Loop) clear(ctx context.Context, backupDir string, before, then func() error) error {
	// The caller's steps drain the node and remove its pods, with their own timeouts.
	untimed := func(step func() error) error {
		defer clock.Untimed(ctx)()

		return step()
	}

	if err := ctx.Err(); err != nil {
		return err
	} else if err := untimed(before); err != nil {
		return err
	}

	history := l.store.History
	if err := l.store.Clear(backupDir); err != nil {
		return err
	}

	l.runner.dropPending(ctx)
	l.activator.unlock()
	l.activator.deferred, l.report.lastErr, l.report.warnings = false, nil, nil
	l.fire(cleared)

	for _, r := range history {
		l.report.withdraw(ctx, r.Number)
	}

	l.report.destroy(ctx, config.NewMachineConfig(config.MachineConfigSpec{}))

	if err := untimed(then); err != nil {
		return err
	}

	l.runner.serve(ctx, newChange(Request{Cause: Start}, l.store))

	return nil
}
