package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// lifecycle is the supervisor's state machine. Only Sync uses it, so it needs no lock.
type lifecycle struct {
	runner    runner.Runner
	probes    Probes
	admission Admission
	store     *stateStore
	files     fileSyncer
	log       kubeletlog.File
	wakeups   wakeups
	busySince atomic.Pointer[time.Time]

	state      runtime.ServiceState
	reattached bool
	// kubelet is set exactly in the states running and stopping.
	kubelet *instance
	history
}

// history is the part of the lifecycle that Forget clears.
type history struct {
	desired Desired
	// current is the launch that was started last, or nil.
	current  *launch.Launch
	starts   int
	lastExit *runtime.Exit
	backoff  restartBackoff
	fallback fallback
}

// revisionOf returns 0 for a launch that is no longer desired.
func (h *history) revisionOf(l *launch.Launch) uint64 {
	if l != h.desired.Launch {
		return 0
	}

	return h.desired.Revision
}

// fire applies an event, and reports whether the state changed.
func (m *lifecycle) fire(e event) bool {
	from := m.state
	m.state = transition(from, e)

	return m.state != from
}

func (m *lifecycle) sync(ctx context.Context, p *pass, request *Request, desired Desired) error {
	reattachErr := m.reattach(ctx, p)

	m.recoverLaunch(desired)
	m.files.expireCache()
	// An exit is handled first, so that a command or a new spec resets its backoff.
	m.reap(ctx, p)

	if request != nil {
		request.err = m.execute(p, request.command, reattachErr)
	}

	m.store.saveOverrides(p)

	if reattachErr != nil {
		return reattachErr
	}

	if desired.Launch != nil && !m.store.Paused() {
		m.setDesired(desired)
	}

	if err := m.log.Rotate(); err != nil {
		p.warn("rotate the kubelet's log: " + err.Error())
	}

	err := m.advance(ctx, p)
	m.store.saveLaunch(p, m.current)

	return err
}

// reattach looks for a kubelet that an earlier agent left running. No kubelet starts until it has succeeded.
func (m *lifecycle) reattach(ctx context.Context, p *pass) error {
	if m.reattached {
		return nil
	}

	kubelet, err := m.runner.Reattach(ctx)
	if err != nil {
		return fmt.Errorf("look for a running kubelet: %w", err)
	}

	m.reattached = true

	if m.current, err = m.store.LastLaunch(); err != nil {
		p.logger.Warn(err.Error())
	}

	// The stored launch may be out of date for this boot, so it is desired only if it still runs or the node is paused.
	if m.current != nil && (m.store.Paused() || kubelet != nil && kubelet.Info().Digest == m.current.Digest) {
		m.desired.Launch = m.current
	}

	if kubelet != nil {
		p.logger.Info("reattached to the running kubelet", zap.Int("pid", kubelet.Info().PID))
		m.track(ctx, kubelet, m.log.Size())
	}

	return nil
}

// recoverLaunch makes up for a lost launch record on a paused node, which otherwise ignores the
// spec and so could not restart its kubelet. The digest shows whether the kubelet runs that spec.
func (m *lifecycle) recoverLaunch(desired Desired) {
	if m.current != nil || m.kubelet == nil || desired.Launch == nil {
		return
	}

	if strings.TrimSuffix(m.kubelet.Info().Digest, editedSuffix) == desired.Launch.Digest {
		m.current = desired.Launch
		m.setDesired(desired)
	}
}

func (m *lifecycle) execute(p *pass, command Command, reattachErr error) error {
	// Only these two work without knowing whether a kubelet runs.
	if reattachErr != nil && command != Pause && command != Resume {
		return fmt.Errorf("cannot %s now: %w", command, reattachErr)
	}

	if command == Restart && m.kubelet != nil && m.desired.Launch == nil {
		return errors.New("cannot restart now: the agent has no settings to start the kubelet with; if the node is paused, run `keelson resume`, otherwise see `keelson status`")
	}

	p.logger.Info(string(command) + " requested")
	m.store.apply(command)

	switch command {
	case Pause:
		if m.current != nil {
			m.desired = Desired{m.current, m.revisionOf(m.current)}
		}
	case Start, Restart:
		m.backoff = restartBackoff{}
		m.fire(startRequested)

		if command == Restart {
			m.stop(p, restartNeeded, errors.New("an operator restarted it"))
		}
	case Forget:
		m.history = history{}
		m.fire(startRequested)
		m.store.removeLaunch(p)
	}

	return nil
}

func (m *lifecycle) setDesired(desired Desired) {
	if m.desired.Launch == nil || m.desired.Launch.Digest != desired.Launch.Digest {
		m.backoff, m.fallback = restartBackoff{}, fallback{}
		m.fire(specChanged)
	}

	m.desired = desired

	if m.kubelet != nil && m.kubelet.runs(desired.Launch) {
		m.kubelet.revision = desired.Revision
	}
}

// advance does the work of the present state. It returns nil if nothing is wrong.
func (m *lifecycle) advance(ctx context.Context, p *pass) (err error) {
	if m.store.overrides.StoppedInBoot != "" {
		m.stop(p, stopRequested, errors.New("an operator stopped it"))
	}

	switch m.state {
	case waiting, backoff:
		err = m.startDesired(ctx, p)
	case running:
		err = m.supervise(ctx, p)
	case stopped:
		err = reason.With(reason.KubeletStopped, reconcile.Waiting("`keelson service start`: an operator stopped the kubelet"))
	}

	// This is not a case above, because supervise may just have entered the state.
	if m.state == stopping {
		return m.kubelet.killIfOverdue(p)
	}

	return err
}

// describe leaves Reason to the controller, which also knows what is wrong with the inputs.
func (m *lifecycle) describe() runtime.ServiceSpec {
	service := runtime.ServiceSpec{
		State: m.state, Restarts: max(m.starts-1, 0), LastExit: m.lastExit, Paused: m.store.Paused(), Failures: m.backoff.failures,
	}

	if k := m.kubelet; k != nil {
		service.PID, service.Started, service.Revision = k.Info().PID, k.Info().Started, k.revision
		service.Healthy = m.state == running && k.health.healthy
	}

	if l := cmp.Or(m.current, m.desired.Launch); l != nil {
		credentials := m.files.credentials(l)
		service.ClientCertificateExpires, service.ServingCertificateExpires = credentials.ClientExpires, credentials.ServingExpires
	}

	return service.DeepCopy()
}
