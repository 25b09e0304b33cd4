package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// pollInterval is how often a missing prerequisite is checked again.
	pollInterval = 250 * time.Millisecond
	// fallbackPeriod is long because each retry of the desired launch costs a restart.
	fallbackPeriod = time.Minute

	initialBackoff = 100 * time.Millisecond
	maxBackoff     = 30 * time.Second
	// stableAfter is how long a kubelet has to run for the backoff to reset.
	stableAfter = 30 * time.Second

	// editedSuffix marks the digest of a kubelet that has read hand-edited files, so that it is replaced after the pause.
	editedSuffix = "-edited"
)

// fallback records why the desired launch could not start. The previous one runs instead, until retryAt.
type fallback struct {
	startErr error
	retryAt  time.Time
}

// startDesired is the work of the states waiting and backoff.
func (m *lifecycle) startDesired(ctx context.Context, step *reconcile.Step) error {
	desired := m.desired.launch

	switch delay := time.Until(m.backoff.retryAt); {
	case desired == nil && m.store.Paused():
		return reason.With(reason.Paused, reconcile.Waiting("`keelson resume`: the node is paused"))
	case desired == nil:
		return nil // the controller reports which input is missing
	case m.state == backoff && delay > 0:
		step.After(delay)

		return m.backoff.err()
	}

	step.After(pollInterval)

	err := m.start(ctx, step, desired)
	if err == nil {
		return m.checkHealth(ctx, step)
	}

	// The previous kubelet is better than none.
	if m.current != nil && m.current.Digest != desired.Digest && m.start(ctx, step, m.current) == nil {
		m.fallback = fallback{err, time.Now().Add(fallbackPeriod)}
		m.lastExit = failedStart(err, m.desired.revision)
	}

	return err
}

func (m *lifecycle) start(ctx context.Context, step *reconcile.Step, l *launch.Launch) error {
	// This comes before any write: if another kubelet has the ports, the files are that kubelet's.
	if err := m.checkReady(ctx, l); err != nil {
		return err
	}

	if err := m.files.prepare(step, l, m.store.Paused(), m.backoff.lastFailure); err != nil {
		return err
	}

	started, logOffset := *l, m.log.Size()
	if m.store.Paused() && m.deps.Files.Edited(l) {
		started.Digest += editedSuffix
	}

	kubelet, err := m.deps.Runner.Start(ctx, &started)
	if err != nil {
		m.failures++
		m.recordExit(failedStart(err, m.desired.revisionOf(l)))
		m.backoff.record(err)
		m.fire(kubeletFailed)

		return err
	}

	step.Logger.Info("started the kubelet", zap.Int("pid", kubelet.Info().PID), zap.String("version", l.Spec.Version))
	m.current = l
	m.track(ctx, kubelet, logOffset)
	m.kubelet.revision = m.desired.revisionOf(l)
	m.recordRunning(eventlog.KubeletStarted, "started kubelet "+l.Spec.Version)

	return nil
}

func failedStart(err error, revision uint64) *runtime.Exit {
	return &runtime.Exit{Time: time.Now(), Code: -1, Reason: err.Error(), Failed: true, Revision: revision}
}

// checkReady returns why l could not start now. It touches nothing that a running kubelet uses.
func (m *lifecycle) checkReady(ctx context.Context, l *launch.Launch) error {
	var replaced *launch.Launch
	if m.state == running {
		replaced = cmp.Or(m.current, l)
	}

	if err := m.checkPrerequisites(ctx, l, replaced); err != nil {
		return reconcile.Waiting("%w", err)
	}

	if err := m.checkRuntime(ctx, l); err != nil {
		return err
	}

	m.busySince.Store(nil)
	defer func() { m.busySince.Store(new(time.Now())) }()

	return m.deps.Runner.Prepare(ctx, l)
}

// restartBackoff doubles the delay before a restart with each consecutive failure.
type restartBackoff struct {
	failures    int
	retryAt     time.Time
	lastFailure string
	lastCode    reason.Code
}

// record keeps only the text and the code of cause: a failure must not be published as a wait, even if a wait caused it.
func (b *restartBackoff) record(cause error) {
	delay := min(initialBackoff<<min(b.failures, 16), maxBackoff)
	*b = restartBackoff{b.failures + 1, time.Now().Add(delay), cause.Error(), reason.Of(cause)}
}

func (b *restartBackoff) err() error {
	if b.failures > 1 {
		return reason.With(b.lastCode, fmt.Errorf("the kubelet has failed %d times in a row: %s", b.failures, b.lastFailure))
	}

	return reason.With(b.lastCode, fmt.Errorf("the kubelet failed: %s", b.lastFailure))
}
