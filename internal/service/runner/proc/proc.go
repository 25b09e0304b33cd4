//go:build linux

// Package proc finds, signals and waits for a kubelet's process, even one that the agent did not start.
//
// There is no PID file. A kubelet carries its identity in its environment, so it can be found from
// the moment it exists, even with the disk full, and no stale record can point at another process.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/service/runner"
)

// Process is a runner.Kubelet. It holds a pidfd, which keeps referring to the same process when the PID is reused.
type Process struct {
	info  runner.Info
	pidfd *os.File
}

// Open opens a pidfd for the process info.PID.
func Open(info runner.Info) (*Process, error) {
	fd, err := unix.PidfdOpen(info.PID, 0)
	if err != nil {
		return nil, fmt.Errorf("open process %d: %w", info.PID, err)
	}

	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}

	return &Process{info, os.NewFile(uintptr(fd), "pidfd")}, nil
}

// Close releases the pidfd, and leaves the process running.
func (p *Process) Close() error { return p.pidfd.Close() }

// Info implements runner.Kubelet.
func (p *Process) Info() runner.Info { return p.info }

// Signal implements runner.Kubelet. Signalling a process that has exited is not an error.
func (p *Process) Signal(signal syscall.Signal) error {
	var sent error

	if conn, err := p.pidfd.SyscallConn(); err == nil {
		// Control fails only after Close.
		_ = conn.Control(func(fd uintptr) { sent = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
	}

	if errors.Is(sent, unix.ESRCH) {
		return nil
	}

	return sent
}

// Wait implements runner.Kubelet. Only a process's parent learns its exit code.
func (p *Process) Wait(ctx context.Context) (runner.Exit, error) {
	// A deadline interrupts the read, and leaves the pidfd open for Signal and the next Wait.
	_ = p.pidfd.SetReadDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = p.pidfd.SetReadDeadline(time.Now()) })()

	conn, err := p.pidfd.SyscallConn()
	if err != nil {
		return runner.Exit{}, err
	}

	var isChild bool

	if err := conn.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		isChild = ready > 0 && unix.Waitid(unix.P_PIDFD, int(fd), &unix.Siginfo{}, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil

		return ready > 0
	}); err != nil {
		return runner.Exit{}, errors.Join(ctx.Err(), err)
	}

	defer func() { _ = p.Close() }()

	exit := runner.Exit{Code: -1}

	// A child's PID cannot be reused until it is reaped.
	var status unix.WaitStatus
	if isChild {
		if _, err := unix.Wait4(p.info.PID, &status, 0, nil); err == nil && status.Signaled() {
			exit.Signal = status.Signal()
		} else if err == nil {
			exit.Code = status.ExitStatus()
		}
	}

	return exit, nil
}
