package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// runEnter runs argv in the host whose init process is pid, and returns its
// exit code. The helper cannot exec argv, because joining a PID namespace
// affects only the caller's children.
func runEnter(pid string, argv []string) (int, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, killSignal, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2)
	if err := enter(pid); err != nil {
		return 0, fmt.Errorf("enter the host: %w", err)
	}
	// Go's own Pdeathsig mistakes a parent outside the PID namespace for one that has exited.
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
	// Use the init process's cgroups: under v2, no process can join the host's root cgroup.
	number, _ := strconv.Atoi(pid) // Host.Command has formatted it
	groups, err := cgroupsOf(number)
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
	// Join only after its namespaces have opened: a process that has exited is listed in the root cgroups.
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

// reclaimTerminal makes the caller the foreground process group again. A shell
// in the host cannot do that, because the group is outside its PID namespace.
func reclaimTerminal() {
	signal.Ignore(unix.SIGTTOU)
	_ = unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCSPGRP, unix.Getpgrp()) // the terminal may be gone
}

func exitCode(err error) (int, error) {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}
