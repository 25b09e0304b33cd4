//go:build linux

package container

import (
	"context"
	"syscall"

	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/proc"
)

// run is a runner.Kubelet. It is signalled and watched as a process, whatever becomes of containerd.
type run struct {
	*proc.Process

	endpoint string
}

// Wait implements runner.Kubelet. Only containerd knows the exit code.
func (r *run) Wait(ctx context.Context) (runner.Exit, error) {
	exit, err := r.Process.Wait(ctx)
	if err != nil {
		return exit, err
	}

	if ctx, d, err := dial(ctx, r.endpoint); err == nil {
		defer d.close()

		// What cannot be removed now is left to the next start.
		if status, _ := d.remove(ctx, kubeletID); status != nil {
			exit = exitOf(status.ExitCode())
		}
	}

	return exit, nil
}

// exitOf undoes containerd's habit of reporting a signal as a shell does. No kubelet exits with such a code.
func exitOf(status uint32) runner.Exit {
	const signalled, lastSignal = 128, 64

	if status > signalled && status <= signalled+lastSignal {
		return runner.Exit{Code: -1, Signal: syscall.Signal(status - signalled)}
	}

	return runner.Exit{Code: int(status)}
}
