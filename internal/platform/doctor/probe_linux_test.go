package doctor

import (
	"context"
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/base/reason"
)

type workingRuntime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
}

func (workingRuntime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{}, nil
}

func TestTheProbeTellsADeadRuntimeFromAHungOne(t *testing.T) {
	t.Chdir(t.TempDir()) // a relative path keeps a socket's name within its length limit

	listen := func(name string) net.Listener {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", name)
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })

		return listener
	}

	working, withoutCRI := grpc.NewServer(), grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(working, workingRuntime{})

	for name, server := range map[string]*grpc.Server{"working": working, "without-cri": withoutCRI} {
		listener := listen(name)

		go func() { _ = server.Serve(listener) }()

		t.Cleanup(server.Stop)
	}

	listen("hung")

	for name, want := range map[string]reason.Code{"working": "", "without-cri": reason.CRINotServed, "hung": reason.RuntimeUnresponsive, "dead": reason.RuntimeUnavailable} {
		assert.Equal(t, want, ProbeRuntime(t.Context(), "unix:///proc/self/cwd/"+name), name)
	}
}

func TestAStoppedProcessIsNotBusy(t *testing.T) {
	spin := exec.CommandContext(t.Context(), "sh", "-c", "while :; do :; done")
	require.NoError(t, spin.Start())
	t.Cleanup(func() { _ = spin.Wait() })

	require.Eventually(t, func() bool { return isBusy(spin.Process.Pid) }, time.Minute, time.Millisecond)
	require.NoError(t, spin.Process.Signal(syscall.SIGSTOP))
	require.Eventually(t, func() bool { return !isBusy(spin.Process.Pid) }, time.Minute, time.Millisecond)
}
