package service

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// stop fires restartNeeded or stopRequested, and terminates the kubelet if that leads to the state stopping.
func (m *lifecycle) stop(step *reconcile.Step, e event, cause error) {
	if m.fire(e) && m.state == stopping {
		step.Logger.Info("stopping the kubelet: " + cause.Error())
		m.kubelet.terminate(cause)
	}
}

// reap records the kubelet's exit, if it has exited.
func (m *lifecycle) reap(ctx context.Context, step *reconcile.Step) {
	k := m.kubelet
	if k == nil {
		return
	}

	exit, exited := k.poll(ctx, m.wakeups)
	if !exited {
		return
	}

	if time.Since(k.Info().Started) >= stableAfter {
		m.backoff = restartBackoff{}
	}

	cause, outcome := k.stopCause, kubeletExited
	if cause == nil {
		cause = errors.New(describeExit(exit, m.log.Recent(k.logOffset)))
	}

	if k.stopCause == nil || reason.Of(cause) == reason.KubeletUnhealthy {
		step.Logger.Warn("the kubelet exited", zap.Int("pid", k.Info().PID), zap.String("reason", cause.Error()))
		m.backoff.record(cause)

		outcome = kubeletFailed
	}

	m.kubelet = nil
	m.lastExit = &runtime.Exit{Time: time.Now(), Code: exit.Code, Reason: cause.Error(), Failed: outcome == kubeletFailed, Revision: k.revision}
	m.fire(outcome)
}

// describeExit adds the kubelet's own error to the exit code. After a signal it adds only a fatal
// error, because any other that the kubelet logged is unrelated.
func describeExit(exit runner.Exit, log []logformat.Entry) string {
	text := "it exited"

	switch {
	case exit.Signal != 0:
		text = fmt.Sprintf("signal %d (%v)", int(exit.Signal), exit.Signal)
	case exit.Code >= 0:
		text = fmt.Sprint("exit code ", exit.Code)
	}

	if cause, fatal := logformat.Cause(log); fatal || cause != "" && exit.Code > 0 {
		text += ": " + truncate(cause)
	}

	return text
}

// truncate shortens a line of the kubelet's log: its error for an invalid config goes on to print the whole config.
func truncate(line string) string {
	const limit = 600

	line, _, _ = strings.Cut(line, ", path: &TypeMeta")
	if len(line) > limit {
		return strings.ToValidUTF8(line[:limit], "") + "…"
	}

	return line
}

const (
	initialBackoff = 100 * time.Millisecond
	maxBackoff     = 30 * time.Second
	// stableAfter is how long a kubelet has to run for the backoff to reset.
	stableAfter = 30 * time.Second
)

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
