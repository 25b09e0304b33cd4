package service

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

func (s *Supervisor) stop(step *reconcile.Step, reason string) {
	step.Logger.Info("stopping the kubelet: " + reason)
	s.run.stopReason, s.run.killAt = reason, time.Now().Add(stopTimeout)

	// A frozen process only acts on SIGTERM once it is let go on. If either is lost, SIGKILL follows.
	_, _ = s.run.Signal(syscall.SIGTERM), s.run.Signal(syscall.SIGCONT)
}

func (s *Supervisor) reap(step *reconcile.Step) {
	if s.run == nil {
		return
	}

	select {
	case exit := <-s.run.exit:
		s.ended(step, exit)
	default:
	}
}

func (s *Supervisor) ended(step *reconcile.Step, how runner.Exit) {
	ended := s.run
	s.run = nil
	exit := &runtime.Exit{Time: time.Now(), Code: how.Code, Reason: ended.stopReason, Revision: ended.revision}
	exit.Failed = ended.stopReason == "" || ended.stopIsFailure

	if time.Since(ended.Info().Started) >= stableAfter {
		s.failures = 0
	}

	if !exit.Failed {
		s.lastExit = exit

		return
	}

	if exit.Reason == "" {
		exit.Reason = explain(how, s.log.Recent(ended.logOffset))
	}

	step.Logger.Warn("the kubelet ended", zap.Int("pid", ended.Info().PID), zap.String("reason", exit.Reason))
	s.failed(exit)
}

func (s *Supervisor) failedStart(l *launch.Launch, err error) *runtime.Exit {
	return &runtime.Exit{Time: time.Now(), Code: -1, Reason: err.Error(), Failed: true, Revision: s.revisionOf(l)}
}

func (s *Supervisor) failed(exit *runtime.Exit) {
	s.lastExit, s.notBefore = exit, time.Now().Add(min(firstBackoff<<min(s.failures, 16), lastBackoff))
	s.failures++
}

// explain says how a kubelet ended, in its own words if it had any. An error that it merely logged
// says nothing about a signal.
func explain(how runner.Exit, log []kubeletlog.Entry) string {
	parts := []string{"it exited"}

	switch {
	case how.Signal != 0:
		parts[0] = fmt.Sprintf("signal %d (%v)", int(how.Signal), how.Signal)
	case how.Code >= 0:
		parts[0] = fmt.Sprint("exit code ", how.Code)
	}

	if cause, fatal := kubeletlog.Cause(log); fatal || cause != "" && how.Code > 0 {
		parts = append(parts, brief(cause))
	}

	return strings.Join(parts, ": ")
}

// brief cuts a line of the kubelet's: one that it refuses its config with goes on to print all of it.
func brief(line string) string {
	const limit = 600

	line, _, _ = strings.Cut(line, ", path: &TypeMeta")
	if len(line) > limit {
		return strings.ToValidUTF8(line[:limit], "") + "…"
	}

	return line
}

func (s *Supervisor) crashing() error {
	if s.failures > 1 {
		return fmt.Errorf("the kubelet has failed %d times in a row: %s", s.failures, s.lastExit.Reason)
	}

	return errors.New("the kubelet failed: " + s.lastExit.Reason)
}
