package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// runEnter runs argv in the host whose first process is pid, and returns its
// exit code. The helper has to stay as its parent, since only a child can
// enter a pid namespace.
func runEnter(pid string, argv []string) (int, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, killSignal, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2)
	if err := enter(pid); err != nil {
		return 0, fmt.Errorf("enter the host: %w", err)
	}
	// Go's own Pdeathsig takes a parent outside the pid namespace for a dead one.
	cmd := exec.CommandContext(context.Background(), "setpriv", append([]string{"--pdeathsig", "KILL", "--"}, argv...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	foreground := inForeground()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go forward(signals, cmd.Process, foreground)
	err := cmd.Wait()
	if foreground {
		reclaimTerminal()
	}
	return exitCode(err)
}

func enter(pid string) error {
	// Those of the first process, since under v2 the host's root cgroup takes none.
	groups, err := cgroupsOf(pid)
	if err != nil {
		return err
	}
	// A thread that shares its root directory cannot change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare the root directory: %w", err)
	}
	var namespaces []*os.File
	for _, kind := range []string{"cgroup", "ipc", "uts", "net", "pid", "mnt"} {
		file, err := os.Open("/proc/" + pid + "/ns/" + kind)
		if err != nil {
			return err
		}
		namespaces = append(namespaces, file)
	}
	// Only now is it certain that the process lives: a dead one is listed in the root cgroups.
	if err := joinCgroups(groups); err != nil {
		return err
	}
	for _, file := range namespaces {
		if err := errors.Join(setns(file, 0), file.Close()); err != nil {
			return err
		}
	}
	return dropMachineCapabilities()
}

func forward(signals <-chan os.Signal, to *os.Process, foreground bool) {
	for sig := range signals {
		if foreground && (sig == unix.SIGINT || sig == unix.SIGQUIT) {
			continue // the terminal has sent it to the command too
		}
		if sig == killSignal {
			sig = unix.SIGKILL
		}
		_ = to.Signal(sig) // it may have exited
	}
}

func inForeground() bool {
	group, err := unix.IoctlGetUint32(unix.Stdin, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// reclaimTerminal does what a shell in the host cannot: it has no number for
// the process group that it took the terminal from.
func reclaimTerminal() {
	signal.Ignore(unix.SIGTTOU)
	_ = unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCSPGRP, unix.Getpgrp()) // the terminal may be gone
}

func exitCode(err error) (int, error) {
	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
