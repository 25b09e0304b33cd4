package service

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/pkg/reconcile"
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
	// stopCause and killAt are set by terminate.
	stopCause error
	killAt    time.Time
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
func (k *instance) poll(ctx context.Context, wake wakeups) (exit runner.Exit, exited bool) {
	select {
	case exit, exited = <-k.exit:
		if !exited {
			k.watch(ctx, wake)
		}
	default:
	}

	return exit, exited
}

func (k *instance) terminate(cause error) {
	k.stopCause, k.killAt = cause, time.Now().Add(stopTimeout)

	// A frozen process handles SIGTERM only after SIGCONT. If either signal fails, SIGKILL follows.
	_, _ = k.Signal(syscall.SIGTERM), k.Signal(syscall.SIGCONT)
}

// killIfOverdue is the work of the state stopping.
func (k *instance) killIfOverdue(step *reconcile.Step) error {
	if delay := time.Until(k.killAt); delay > 0 {
		step.After(delay)
	} else if err := k.Signal(syscall.SIGKILL); err != nil {
		return fmt.Errorf("kill the kubelet: %w", err)
	}

	return reconcile.Waiting("the kubelet to stop: %w", k.stopCause)
}
