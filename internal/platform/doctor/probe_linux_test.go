package doctor

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/host"
)

type workingRuntime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
}

func (workingRuntime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{}, nil
}

func TestTheProbeTellsADeadRuntimeFromAHungOne(t *testing.T) {
	listen := func(name string) net.Listener {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", name)
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })

		return listener
	}

	if os.Getenv("HANG") != "" {
		listen("hung")
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGSTOP))
		<-t.Context().Done()
	}

	self, err := os.Executable()
	require.NoError(t, err)
	t.Chdir(t.TempDir()) // a relative path keeps a socket's name within its length limit

	working, withoutCRI := grpc.NewServer(), grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(working, workingRuntime{})

	for name, server := range map[string]*grpc.Server{"working": working, "without-cri": withoutCRI} {
		listener := listen(name)

		go func() { _ = server.Serve(listener) }()

		t.Cleanup(server.Stop)
	}

	// The peer is the process that calls listen, so the hung runtime is a child that does that and stops itself.
	hung := exec.CommandContext(t.Context(), self, "-test.run", "^"+t.Name()+"$")
	hung.Env = []string{"HANG=1"}
	require.NoError(t, hung.Start())
	t.Cleanup(func() { _ = hung.Wait() })
	require.Eventually(t, func() bool { return strings.Contains(threadStates(hung.Process.Pid), "T") }, time.Minute, time.Millisecond)

	for name, want := range map[string]reason.Code{"working": "", "without-cri": reason.CRINotServed, "hung": reason.RuntimeUnresponsive, "dead": reason.RuntimeUnavailable} {
		assert.Equal(t, want, ProbeRuntime(t.Context(), "unix:///proc/self/cwd/"+name), name)
	}
}

func TestASlowRuntimeIsNotHung(t *testing.T) {
	slow := clock.Slowdown(func() int { return 5 })

	assert.True(t, isHung("SS", nil), "deadlocked")
	assert.True(t, isHung("TT", slow), "stopped")
	assert.False(t, isHung("SR", nil), "waiting for a CPU")
	assert.False(t, isHung("SD", nil), "waiting for I/O")
	assert.False(t, isHung("SS", slow), "the agent is starved")
}

func TestTheProbeFindsADiskThatHasBecomeReadOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		added := func(last host.CheckResult, measure func(string) (volume, error)) []*host.HostCheck {
			return probeDisk(t.Context(), "/d", []*host.HostCheck{host.NewHostCheck("disk", host.HostCheckSpec{Result: last})}, measure)[1:]
		}
		isReadOnly := func(string) (volume, error) { return volume{readOnly: true}, nil }
		hangs := func(string) (volume, error) { <-t.Context().Done(); return volume{}, nil }

		found := added(host.CheckOK, isReadOnly)
		require.Len(t, found, 1)
		assert.EqualValues(t, reason.DiskReadOnly, found[0].TypedSpec().Reason)

		assert.Empty(t, added(host.CheckFailed, isReadOnly), "the check has reported it")
		assert.Empty(t, added(host.CheckOK, func(string) (volume, error) { return volume{}, nil }))
		assert.Empty(t, added(host.CheckOK, hangs))
	})
}

func TestTheStateDiskMustHaveRoom(t *testing.T) {
	for want, disk := range map[reason.Code]volume{
		"":                     {bytes: 9, freeBytes: 1}, // btrfs reports no inodes
		reason.DiskFull:        {bytes: 9, inodes: 9, freeInodes: 1},
		reason.InodesExhausted: {bytes: 9, freeBytes: 1, inodes: 9},
		reason.DiskReadOnly:    {readOnly: true},
	} {
		assert.EqualValues(t, want, evaluateStateDisk("/d", disk).summary().Reason)
	}
}
