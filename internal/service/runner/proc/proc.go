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
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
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
		_ = conn.Control(func(fd uintptr) {
			if signal == syscall.SIGTERM {
				holdInotifyFiles(p.info.PID, int(fd))
			}

			sent = unix.PidfdSendSignal(int(fd), signal, nil, 0)
		})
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

// Owner identifies one backend of one agent: "process:" or "container:", followed by the state directory.
type Owner string

// The variables that identify a kubelet. Later releases of the agent must keep reading them.
const (
	ownerVariable = "KEELSON_OWNER="
	runVariable   = "KEELSON_RUN="
)

// Environment returns the variables by which Find recognizes a kubelet.
func (o Owner) Environment(digest string, started time.Time) []string {
	return []string{ownerVariable + string(o), fmt.Sprintf("%s%s %d", runVariable, digest, started.UnixMilli())}
}

// Find returns the owner's kubelet, or nil.
func (o Owner) Find() (*Process, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}

	for _, candidate := range all {
		info, ok := o.identify(candidate)
		if !ok {
			continue
		}

		process, err := Open(info)
		if errors.Is(err, unix.ESRCH) {
			continue
		} else if err != nil {
			return nil, err
		}

		// The PID may have been reused before Open, so the check is repeated.
		if again, ok := o.identify(candidate); ok && again == info {
			return process, nil
		}

		_ = process.Close()
	}

	return nil, nil
}

// identify trusts the environment only of a process with the agent's user and PID namespace. The
// kubelet's children inherit that environment, but none is both a session leader and has a --config flag.
func (o Owner) identify(p procfs.Proc) (runner.Info, bool) {
	if session, err := unix.Getsid(p.PID); err != nil || session != p.PID || !isPeer(p) {
		return runner.Info{}, false
	}

	environment, _ := p.Environ()
	args, _ := p.CmdLine()

	run := slices.IndexFunc(environment, hasPrefix(runVariable))
	if run < 0 || !slices.Contains(environment, ownerVariable+string(o)) || !slices.ContainsFunc(args, hasPrefix("--config=")) {
		return runner.Info{}, false
	}

	digest, started, _ := strings.Cut(environment[run][len(runVariable):], " ")
	milliseconds, _ := strconv.ParseInt(started, 10, 64)

	return runner.Info{PID: p.PID, Digest: digest, Started: time.UnixMilli(milliseconds)}, true
}

func isPeer(p procfs.Proc) bool {
	ours, _ := os.Readlink("/proc/self/ns/pid")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", p.PID))
	status, err := p.NewStatus()

	// The real UID is compared, because anyone can start a setuid program with any environment.
	return err == nil && ours == theirs && status.UIDs[0] == uint64(os.Getuid())
}

func hasPrefix(prefixes ...string) func(string) bool {
	return func(text string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
	}
}

// Inherited returns the agent's environment, which may set proxies, without the variables that are
// meant only for the agent. With systemd's, a kubelet would send to the agent's readiness and watchdog socket.
func Inherited() []string {
	return slices.DeleteFunc(os.Environ(), hasPrefix("NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_", "INVOCATION_ID=", "JOURNAL_STREAM=", "KEELSON_"))
}
