package host_test

import (
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/statedir"
)

func TestADamagedHostnameFileDoesNotRenameTheNode(t *testing.T) {
	for _, damaged := range []string{"", "\x00\x00", "name-at-jo"} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(dir+"/hostname", []byte(damaged), 0o600))

		for range 2 {
			spec, err := (&host.Machine{StateDir: dir, JoinedName: func() string { return "name-at-join" }}).Hostname()
			require.NoError(t, err)
			assert.Equal(t, "name-at-join", spec.JoinedAs)
		}

		assert.FileExists(t, dir+"/hostname.aside")
		assert.Len(t, statedir.RepairsIn(dir).Recent(), 1)
	}
}

func TestARuntimeWithoutItsCRIIsRecognized(t *testing.T) {
	machine, socket := &host.Machine{}, t.TempDir()+"/s"
	assert.False(t, machine.Environment(t.Context(), "unix://"+socket).CRINotServed)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	require.NoError(t, err)

	server := grpc.NewServer()
	t.Cleanup(server.Stop)

	go func() { _ = server.Serve(listener) }()

	assert.True(t, machine.Environment(t.Context(), "unix://"+socket).CRINotServed)
}

func TestTheCapacityIsMeasuredOncePerBoot(t *testing.T) {
	dir := t.TempDir()
	capacityIn := func(boot string) [2]int64 {
		c := (&host.Machine{StateDir: dir, BootID: func() string { return boot }}).Environment(t.Context(), "").Capacity

		return [2]int64{c.CPUs, c.MemoryBytes}
	}

	measured := capacityIn("boot a")
	assert.GreaterOrEqual(t, measured[0], int64(runtime.NumCPU()))
	assert.Greater(t, measured[1], int64(64<<20))

	require.NoError(t, os.WriteFile(dir+"/capacity", []byte(`999 CPUs, 5 bytes in "boot a"`+"\n"), 0o644))
	assert.Equal(t, [2]int64{999, 5}, capacityIn("boot a"))
	assert.Equal(t, measured[0], capacityIn("boot b")[0])

	require.NoError(t, os.WriteFile(dir+"/capacity", []byte("999 CPUs, 5"), 0o644))
	assert.Equal(t, measured[0], capacityIn("boot b")[0], "a damaged file")
}
