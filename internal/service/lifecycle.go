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

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// lifecycle is the supervisor's state machine. Only Sync uses it, so it needs no lock.
type lifecycle struct {
	Prerequisites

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

// target is the launch that should run, and the config revision that it comes from.
type target struct {
	launch   *launch.Launch
	revision uint64
}

// revisionOf returns 0 for any other launch than the target's.
func (t target) revisionOf(l *launch.Launch) uint64 {
	if l != t.launch {
		return 0
	}

	return t.revision
}

// history is the part of the lifecycle that Forget clears.
type history struct {
	desired target
	// current is the launch that was started last, or nil.
	current  *launch.Launch
	starts   int
	failures int
	lastExit *runtime.Exit
	backoff  restartBackoff
	fallback fallback
}

func (m *lifecycle) fire(e event) { m.state = transition(m.state, e) }

func (m *lifecycle) sync(ctx context.Context, step *reconcile.Step, request *request, desired target) error {
	reattachErr := m.reattach(ctx, step)

	m.recoverLaunch(desired)
	m.files.expireCache()
	// An exit is handled first, so that a command or a new spec resets its backoff.
	m.reap(ctx, step)

	if request != nil {
		request.err = m.execute(step, request.command, reattachErr)
	}

	m.store.saveOverrides(step)

	if reattachErr != nil {
		return reattachErr
	}

	if desired.launch != nil && !m.store.Paused() {
		m.setDesired(desired)
	}

	if err := m.log.Rotate(); err != nil {
		step.Warn("rotate the kubelet's log: " + err.Error())
	}

	err := m.advance(ctx, step)
	m.store.saveLaunch(step, m.current)

	return err
}

// reattach looks for a kubelet that an earlier agent left running. No kubelet starts until it has succeeded.
func (m *lifecycle) reattach(ctx context.Context, step *reconcile.Step) error {
	if m.reattached {
		return nil
	}

	kubelet, err := m.deps.Runner.Reattach(ctx)
	if err != nil {
		return fmt.Errorf("look for a running kubelet: %w", err)
	}

	m.reattached = true

	if m.current, err = m.store.LastLaunch(); err != nil {
		step.Logger.Warn(err.Error())
	}

	// The stored launch may be out of date for this boot, so it is desired only if it still runs or the node is paused.
	if m.current != nil && (m.store.Paused() || kubelet != nil && kubelet.Info().Digest == m.current.Digest) {
		m.desired.launch = m.current
	}

	if kubelet != nil {
		step.Logger.Info("reattached to the running kubelet", zap.Int("pid", kubelet.Info().PID))
		m.track(ctx, kubelet, m.log.Size())
		m.recordRunning(eventlog.KubeletReattached, "found the kubelet running")
	} else {
		m.recordMissedExit()
	}

	return nil
}

// recoverLaunch makes up for a lost launch record on a paused node, which otherwise ignores the
// spec and so could not restart its kubelet. The digest shows whether the kubelet runs that spec.
func (m *lifecycle) recoverLaunch(desired target) {
	if m.current != nil || m.kubelet == nil || desired.launch == nil {
		return
	}

	if strings.TrimSuffix(m.kubelet.Info().Digest, editedSuffix) == desired.launch.Digest {
		m.current = desired.launch
		m.setDesired(desired)
	}
}

func (m *lifecycle) setDesired(desired target) {
	if m.desired.launch == nil || m.desired.launch.Digest != desired.launch.Digest {
		m.backoff, m.fallback = restartBackoff{}, fallback{}
		m.fire(specChanged)
	}

	m.desired = desired

	if m.kubelet != nil && m.kubelet.runs(desired.launch) {
		m.kubelet.revision = desired.revision
	}
}

// advance does the work of the present state. It returns nil if nothing is wrong.
func (m *lifecycle) advance(ctx context.Context, step *reconcile.Step) (err error) {
	if m.store.overrides.StoppedInBoot != "" {
		m.stop(step, stopRequested, errors.New("an operator stopped it"))
	}

	switch m.state {
	case waiting, backoff:
		err = m.startDesired(ctx, step)
	case running:
		err = m.supervise(ctx, step)
	case stopped:
		err = reason.With(reason.KubeletStopped, reconcile.Waiting("`keelson service start`: an operator stopped the kubelet"))
	}

	// This is not a case above, because supervise may just have entered the state.
	if m.state == stopping {
		return m.kubelet.killIfOverdue(step, m.kubelet.slowdown(m.deps.Probes, clock.SlowdownOf(ctx)))
	}

	return err
}

func (m *lifecycle) describe(err error) runtime.ServiceSpec {
	service := runtime.ServiceSpec{
		State: m.state, Restarts: max(m.starts-1, 0), LastExit: m.lastExit, Paused: m.store.Paused(), Failures: m.backoff.failures, TotalFailures: m.failures,
	}

	if err != nil {
		service.Reason = err.Error()
	}

	if k := m.kubelet; k != nil {
		service.PID, service.Started, service.Revision = k.Info().PID, k.Info().Started, k.revision
		service.Healthy = m.state == running && k.health.healthy
	}

	if l := cmp.Or(m.current, m.desired.launch); l != nil {
		credentials := m.files.credentials(l)
		service.ClientCertificateExpires, service.ServingCertificateExpires = credentials.ClientExpires, credentials.ServingExpires
	}

	return service.DeepCopy()
}
