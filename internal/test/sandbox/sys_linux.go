package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// killSignal asks the helper behind Host.Command to kill its command.
const killSignal = unix.SIGALRM

const threadNetns = "/proc/thread-self/ns/net"

func newNetns() (*netns, error) {
	ns := &netns{}
	err := onThread(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		ns.file, err = os.Open(threadNetns)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("create a network namespace: %w", err)
	}
	return ns, nil
}

// do calls work in the namespace. Sockets it opens and processes it starts
// stay there; goroutines it starts are not in it.
func (n *netns) do(work func() error) error {
	return onThread(func() error { return setns(n.file, unix.CLONE_NEWNET) }, work)
}

// onThread locks a thread, calls move to put it in another network namespace, and then calls work.
func onThread(move, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- moveAndReturn(move, work)
			return
		}
		// /proc/self describes the main thread, so that thread must not move. While it is locked, the next goroutine gets another.
		defer runtime.UnlockOSThread()
		result <- onThread(move, work)
	}()
	return <-result
}

// moveAndReturn unlocks the calling thread once it is back in its original
// namespace. A thread that cannot return stays locked, so it exits with its goroutine.
func moveAndReturn(move, work func() error) error {
	original, err := os.Open(threadNetns)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() { _ = original.Close() }()
	if err := move(); err != nil {
		runtime.UnlockOSThread()
		return err
	}
	err = work()
	if setns(original, unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// setns goes through SyscallConn so that a concurrent Close cannot let another
// file reuse the descriptor's number.
func setns(file *os.File, kind int) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = conn.Control(func(fd uintptr) { failure = unix.Setns(int(fd), kind) })
	if err := errors.Join(err, failure); err != nil {
		return fmt.Errorf("enter namespace: %w", err)
	}
	return nil
}

// ownSession stops a terminal's Ctrl-C from reaching the process.
func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}

// daemonAttr also has the kernel kill the process when its owner dies, and gives it new namespaces.
func daemonAttr(namespaces uintptr) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL, Cloneflags: namespaces}
}

// hostNamespaces leaves out the cgroup namespace. That namespace's root is the
// process's current cgroup, so the helper creates it after joining the host's.
const hostNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// awaitExit returns once the child has exited, without reaping it.
func awaitExit(pid int) {
	var info unix.Siginfo
	for {
		if err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func ownedByCaller(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

func runHelper(name string, args []string) (int, error) {
	// Namespaces, capabilities and the parent-death signal belong to a thread.
	runtime.LockOSThread()
	switch name {
	case helperJanitor:
		return 0, runJanitor(args[0])
	case helperBoot:
		return 0, runBoot(args[0])
	case helperEnter:
		return runEnter(args[0], args[1:])
	case helperJoin:
		return 0, runJoin(args[0], args[1:])
	default:
		return 0, errors.New("no such helper")
	}
}

// dropMachineCapabilities stops the processes that this thread starts from
// loading kernel modules, which systemd tries to do, and from setting the clock.
func dropMachineCapabilities() error {
	for _, capability := range []uintptr{unix.CAP_SYS_MODULE, unix.CAP_SYS_TIME} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	return nil
}
