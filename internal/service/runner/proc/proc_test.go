//go:build linux

package proc_test

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/proc"
)

// start runs a shell that blocks until the test ends, and returns its PID.
func start(t *testing.T, env []string, setsid bool, args ...string) int {
	cmd := exec.CommandContext(t.Context(), "/bin/sh", append([]string{"-c", "echo; read line", "sh"}, args...)...)
	cmd.Env, cmd.SysProcAttr = env, &syscall.SysProcAttr{Setsid: setsid}

	_, err := cmd.StdinPipe()
	require.NoError(t, err)

	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	_, err = out.Read(make([]byte, 1))
	require.NoError(t, err)

	return cmd.Process.Pid
}

func TestAProcessCanBeSignalledAndAwaitedAfterACancelledWait(t *testing.T) {
	process, err := proc.Open(runner.Info{PID: start(t, nil, false)})
	require.NoError(t, err)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()

	_, err = process.Wait(cancelled)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, process.Signal(syscall.SIGTERM))

	exit, err := process.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, runner.Exit{Code: -1, Signal: syscall.SIGTERM}, exit)
	assert.NoError(t, process.Signal(syscall.SIGKILL), "after the exit")
}

func TestFindMatchesOnlyTheOwnersKubelet(t *testing.T) {
	dir := t.TempDir()
	owner, started := proc.Owner("process:"+dir), time.UnixMilli(1700000000123)
	env := owner.Environment("digest", started)

	start(t, env, false, "--config=a")
	start(t, env, true)
	start(t, proc.Owner("container:"+dir).Environment("digest", started), true, "--config=a")

	found, err := owner.Find()
	require.NoError(t, err)
	require.Nil(t, found)

	pid := start(t, env, true, "--config=a")

	found, err = owner.Find()
	require.NoError(t, err)
	require.NotNil(t, found)
	assert.Equal(t, runner.Info{PID: pid, Digest: "digest", Started: started}, found.Info())
}

func TestTheInotifyFilesOfATerminatedProcessAreClosedInTheEnd(t *testing.T) {
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC)
	require.NoError(t, err)

	file := os.NewFile(uintptr(fd), "inotify")
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	cmd.ExtraFiles = []*os.File{file}

	require.NoError(t, cmd.Start())
	require.NoError(t, file.Close())

	process, err := proc.Open(runner.Info{PID: cmd.Process.Pid})
	require.NoError(t, err)
	require.NoError(t, process.Signal(syscall.SIGTERM))

	_, err = process.Wait(t.Context())
	require.NoError(t, err)

	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		self, err := procfs.Self()
		require.NoError(t, err)

		open, err := self.FileDescriptorTargets()
		require.NoError(t, err)
		assert.NotContains(t, open, "anon_inode:inotify")
	}, time.Minute, 5*time.Millisecond)
}
