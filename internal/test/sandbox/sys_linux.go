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

// onThread calls work on a thread that move has put in another network namespace.
func onThread(move, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- visit(move, work)
			return
		}
		// /proc/self shows the first thread, so it stays. Holding it forces another.
		defer runtime.UnlockOSThread()
		result <- onThread(move, work)
	}()
	return <-result
}

// visit unlocks the calling thread once it is back where it was. One that
// cannot go back stays locked, and so ends with its goroutine.
func visit(move, work func() error) error {
	home, err := os.Open(threadNetns)
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() { _ = home.Close() }()
	if err := move(); err != nil {
		runtime.UnlockOSThread()
		return err
	}
	err = work()
	if setns(home, unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// setns goes through SyscallConn so that a concurrent Close cannot hand the
// descriptor's number to another file.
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

// ownSession keeps a terminal's Ctrl-C from the process.
func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}

func daemonAttr() *syscall.SysProcAttr {
	attr := ownSession()
	attr.Pdeathsig = unix.SIGKILL
	return attr
}

// initAttr leaves out the cgroup namespace: its root is the cgroup that the
// process is in when it is made, so the helper moves first.
func initAttr() *syscall.SysProcAttr {
	attr := daemonAttr()
	attr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC
	return attr
}

// awaitExit returns once the child has exited, without reaping it.
func awaitExit(pid int) {
	var info unix.Siginfo
	for {
		if err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func isOurs(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
