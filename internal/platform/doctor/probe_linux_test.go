package doctor

import (
	"context"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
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
