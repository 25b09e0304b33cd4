package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/siderolabs/gen/channel"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// stopTimeout is the time between SIGTERM and SIGKILL.
const stopTimeout = 10 * time.Second

// instance is one kubelet process, from its start until the supervisor sees its exit.
type instance struct {
	runner.Kubelet

	health    healthProber
	revision  uint64
	exit      chan runner.Exit
	logOffset int64
	// logErr stays set, because only a restart gives the kubelet a new log file.
	logErr         error
	hadCertificate bool
	// stopCause and killAt are set on entering the state stopping.
	stopCause error
	killAt    clock.Deadline
	// activity is the last sample that slowdown has taken.
	activity   Activity
	activityAt time.Time
	// oom starts when the kubelet was last known to be alive, so that it does not count an earlier kill of another process.
	oom OOMWatch
}

func (k *instance) runs(l *launch.Launch) bool { return k.Info().Digest == l.Digest }

// watch waits for the exit in the background. If ctx ends first, it closes k.exit without sending.
func (k *instance) watch(ctx context.Context, wake wakeups) {
	done := make(chan runner.Exit, 1)
	k.exit = done

	go func() {
		defer close(done)

		if exit, err := k.Wait(ctx); err == nil {
			done <- exit

			wake.notify()
		}
	}()
}

// poll reports whether the kubelet has exited. A restart of the controller ends the context of the
// watch, so poll then starts another.
func (k *instance) poll(ctx context.Context, wake wakeups) (runner.Exit, bool) {
	exit, state := channel.TryRecv(k.exit)
	if state == channel.StateClosed {
		k.watch(ctx, wake)
	}

	return exit, state == channel.StateRecv
}

func (m *lifecycle) track(ctx context.Context, kubelet runner.Kubelet, logOffset int64) {
	m.kubelet = &instance{Kubelet: kubelet, logOffset: logOffset, health: newHealthProber()}
	m.kubelet.watch(ctx, m.wakeups)
	m.watchOOM()
	m.starts++
	m.fire(kubeletStarted)
}

// stop terminates the kubelet if it is running, and fires restartNeeded or stopRequested.
func (m *lifecycle) stop(step *reconcile.Step, e event, cause error) {
	if k := m.kubelet; m.state == running {
		step.Logger.Info("stopping the kubelet: " + cause.Error())
		k.stopCause, k.killAt = cause, clock.NewDeadline(time.Now(), stopTimeout)

		// A frozen process handles SIGTERM only after SIGCONT. If either signal fails, SIGKILL follows.
		_, _ = k.Signal(syscall.SIGTERM), k.Signal(syscall.SIGCONT)
	}

	m.fire(e)
}

// killIfOverdue is the work of the state stopping.
func (k *instance) killIfOverdue(step *reconcile.Step, slowdown clock.Slowdown) error {
	if !k.killAt.Passed(time.Now(), slowdown) {
		step.After(max(time.Until(k.killAt.Due()), time.Millisecond))
	} else if err := k.Signal(syscall.SIGKILL); err != nil {
		return fmt.Errorf("kill the kubelet: %w", err)
	}

	return reason.With(cmp.Or(reason.Of(k.stopCause), reason.KubeletStopping), reconcile.Waiting("the kubelet to stop: %w", k.stopCause))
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
		cause = cmp.Or(k.oom.explain(exit), errors.New(describeExit(exit, m.log.Recent(k.logOffset))))
	}

	if k.stopCause == nil || reason.Of(cause) == reason.KubeletUnhealthy {
		step.Logger.Warn("the kubelet exited", zap.Int("pid", k.Info().PID), zap.String("reason", cause.Error()))
		m.failures++
		m.backoff.record(cause)

		outcome = kubeletFailed
	}

	m.kubelet = nil
	m.recordExit(&runtime.Exit{Time: time.Now(), Code: exit.Code, Reason: cause.Error(), Failed: outcome == kubeletFailed, Revision: k.revision})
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
