//go:build e2e && linux

package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

const ownerVariable = "KEELSON_TEST_SANDBOX_OWNER"

// ownSandbox is a program that neither closes its sandbox nor handles signals.
func ownSandbox(ctx context.Context) error {
	bins, err := provision.Ensure(ctx, os.Stderr)
	if err != nil {
		return err
	}
	s, err := New(ctx, bins)
	if err != nil {
		return err
	}
	h, err := s.StartHost(ctx, HostOptions{Name: "node"})
	if err != nil {
		return err
	}
	if err := h.Command(ctx, "sleep", "600").Start(); err != nil {
		return err
	}
	if _, err := s.StartCluster(ctx); err != nil {
		return err
	}
	_, _ = fmt.Println(s.Dir())
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, s.Close())
}

// startOwner runs ownSandbox in a process group of its own, as a shell would.
func startOwner(t *testing.T) (*exec.Cmd, traces) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env = append(os.Environ(), ownerVariable+"=1")
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	dir, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return cmd, traceSandbox(t, cmd.Process.Pid, strings.TrimSpace(dir))
}

func TestNothingIsLeftAfterCtrlC(t *testing.T) {
	binaries(t)
	before := observeMachine(t)
	owner, traces := startOwner(t)

	require.NoError(t, syscall.Kill(-owner.Process.Pid, syscall.SIGINT))
	require.ErrorContains(t, owner.Wait(), "interrupt")

	eventually(t, func(t *assert.CollectT) { assert.Empty(t, traces.left()) })
	assert.Equal(t, before, observeMachine(t))
}

func TestTheNextRunCleansUpAfterAKilledOne(t *testing.T) {
	bins := binaries(t)
	// With its own base directory, other packages' tests cannot clean up first.
	base := t.TempDir() + "/an odd, name:"
	require.NoError(t, os.Mkdir(base, 0o700))
	t.Cleanup(func() { assert.NoError(t, removeAbandoned(base)) })
	t.Setenv("TMPDIR", base)

	before := observeMachine(t)
	bystander := startHost(t, newSandbox(t, bins), HostOptions{Name: "node", NoContainerd: true})
	owner, traces := startOwner(t)

	for _, p := range traces.processes {
		if strings.HasPrefix(p.command(), helperJanitor) {
			require.NoError(t, syscall.Kill(p.pid, syscall.SIGKILL))
		}
	}
	require.NoError(t, owner.Process.Kill())
	require.ErrorContains(t, owner.Wait(), "killed")
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, traces.running()) })
	require.Greater(t, len(traces.left()), 1, "the directory and cgroups outlive the processes")

	newSandbox(t, bins)

	assert.Empty(t, traces.left())
	assert.Equal(t, before, observeMachine(t))
	assert.Equal(t, "running", sh(t, bystander, "systemctl is-system-running"))
}
