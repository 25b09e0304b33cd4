//go:build e2e && linux

package sandbox

import (
	"bufio"
	"context"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/base/sysctl"
)

func TestHostIsolation(t *testing.T) {
	dir := t.TempDir()
	const script = "#!/bin/sh\necho hello\n"
	require.NoError(t, writeFile(dir+"/greet", []byte(script), 0o755))
	require.NoError(t, writeFile(dir+"/secret", nil, 0o644))
	require.NoError(t, writeFile(dir+"/shown/file", []byte("machine"), 0o644))
	s := newSandbox(t, binaries(t))
	h := startHost(t, s, HostOptions{
		Name: "node", Programs: []string{dir + "/greet"}, Dirs: []string{dir + "/shown"}, NoContainerd: true, NoKubelet: true,
	})

	t.Run("identity", func(t *testing.T) {
		assert.Equal(t, "node\nsystemd\nnameserver 127.0.0.1", sh(t, h, "uname -n; cat /proc/1/comm /etc/resolv.conf"))
		assert.Contains(t, sh(t, h, "ip -brief address show eth0"), h.Address.String()+"/24")
		assert.Empty(t, sh(t, h, "command -v kubelet || true"))
		for _, path := range []string{"/etc/kubernetes", "/etc/keelson", "/var/lib/kubelet", "/var/lib/etcd", "/lib/systemd/system/etcd.service", dir + "/secret"} {
			_, err := os.Lstat(h.Path(path))
			require.ErrorIs(t, err, os.ErrNotExist, path)
		}
	})
	t.Run("writes stay in the host", func(t *testing.T) {
		assert.Equal(t, "hello\nmachine", sh(t, h, "greet; cat "+dir+"/shown/file"))
		sh(t, h, "echo host >/usr/local/bin/greet; echo host >"+dir+"/shown/file; ln -s "+dir+"/secret /etc/link")
		require.NoError(t, h.WriteFile("/etc/link", []byte("host"), 0o600))
		assert.Equal(t, "host", sh(t, h, "cat "+dir+"/secret"))
		assert.Equal(t, script, readString(t, dir+"/greet"))
		assert.Equal(t, "machine", readString(t, dir+"/shown/file"))
		assert.Empty(t, readString(t, dir+"/secret"))
	})
	t.Run("tunables", func(t *testing.T) {
		// Nothing is written here, so that a broken mask does not alter the machine.
		for _, tunable := range sysctl.All() {
			assert.NotEqual(t, "proc", sh(t, h, "test -w "+tunable.Path()+"; stat -f -c %T "+tunable.Path()))
		}
		assert.Equal(t, "/proc/sys/net/ipv4/ip_forward",
			sh(t, h, "find /proc/sys/kernel/core_pattern /proc/sys/fs/file-max /proc/sys/net/ipv4/ip_forward /sys/kernel /sys/class/net/eth0/mtu -maxdepth 0 -writable"))
	})
	t.Run("namespaces and capabilities", func(t *testing.T) {
		for _, process := range []string{"/proc/1", "/proc/self"} {
			for _, kind := range []string{"cgroup", "ipc", "mnt", "net", "pid", "uts"} {
				machine, err := os.Readlink("/proc/self/ns/" + kind)
				require.NoError(t, err)
				assert.NotEqual(t, machine, sh(t, h, "readlink "+process+"/ns/"+kind), process)
			}
		}
		journald := "/proc/" + sh(t, h, "systemctl show --value --property MainPID systemd-journald")
		for _, process := range []string{"/proc/1", "/proc/self", journald} {
			for _, set := range []string{"CapBnd", "CapPrm", "CapInh"} {
				capabilities, err := strconv.ParseUint(sh(t, h, "sed -n 's/^"+set+":.//p' "+process+"/status"), 16, 64)
				require.NoError(t, err)
				assert.Zero(t, capabilities&(1<<unix.CAP_SYS_MODULE|1<<unix.CAP_SYS_TIME), "%s of %s", set, process)
			}
		}
	})
	t.Run("containerd on demand", func(t *testing.T) {
		assert.NoFileExists(t, h.Path("/run/containerd/containerd.sock"))
		require.NoError(t, h.StartContainerd(t.Context()))
		assert.Contains(t, sh(t, h, "ctr --namespace k8s.io images list --quiet"), Image)
		conn, err := h.Dial(t.Context(), "unix", "/var/run/containerd/containerd.sock")
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	})
}

func TestHostCommand(t *testing.T) {
	t.Setenv("KEELSON_TEST_LEAK", "1")
	h := startHost(t, newSandbox(t, binaries(t)), HostOptions{Name: "node", NoContainerd: true})
	assert.NotContains(t, sh(t, h, "env"), "KEELSON_TEST_LEAK")

	out, err := h.Run(t.Context(), "sh", "-c", "echo out; echo $((6 * 7)) >&2; exit 7")
	assert.Equal(t, "out\n", out)
	require.ErrorContains(t, err, "exit status 7: 42")
	_, err = h.Run(t.Context(), "no-such-program")
	require.ErrorContains(t, err, "exit status 127")

	sleeper := func(ctx context.Context) *exec.Cmd {
		cmd := h.Command(ctx, "sh", "-c", "echo started; exec sleep 600")
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n')
		require.NoError(t, err)
		return cmd
	}
	cmd := sleeper(t.Context())
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, cmd.Wait(), "exit status 143")

	ctx, cancel := context.WithCancel(t.Context())
	cmd = sleeper(ctx)
	cancel()
	require.EqualError(t, cmd.Wait(), "exit status 137")
	assert.NotContains(t, sh(t, h, "cat /proc/[0-9]*/comm || true"), "sleep")

	cmd = sleeper(t.Context())
	require.NoError(t, h.Close())
	require.Error(t, cmd.Wait())
	_, err = h.Run(t.Context(), "true")
	require.ErrorContains(t, err, "not running")
	require.Error(t, h.WriteFile("/tmp/late", nil, 0o600))
}

func TestHostsReachEachOtherAndNothingElse(t *testing.T) {
	s := newSandbox(t, binaries(t))
	a := startHost(t, s, HostOptions{Name: "a", NoContainerd: true})
	b := startHost(t, s, HostOptions{Name: "b", NoContainerd: true})
	_, err := s.StartHost(t.Context(), HostOptions{Name: "a"})
	require.ErrorContains(t, err, "has that name")

	var listener net.Listener
	require.NoError(t, b.backend.(*namespaces).net.do(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp4", "0.0.0.0:80")
		return err
	}))
	defer func() { _ = listener.Close() }()
	conn, err := a.Dial(t.Context(), "tcp", b.Address.String()+":80")
	require.NoError(t, err)
	assert.Contains(t, conn.LocalAddr().String(), a.Address.String()+":")
	require.NoError(t, conn.Close())

	_, err = a.Dial(t.Context(), "tcp", "localhost:80")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	_, err = a.Dial(t.Context(), "tcp", "b:80")
	require.ErrorContains(t, err, "only an IP address")

	var links []net.Interface
	require.NoError(t, s.hub.do(func() (err error) {
		links, err = net.Interfaces()
		return err
	}))
	var up []string
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			up = append(up, link.Name)
		}
	}
	assert.ElementsMatch(t, []string{"lo", "hub", "port10", "port11"}, up, "no link leads out")
}

func TestHostKeepsItsFilesAcrossAPowerCut(t *testing.T) {
	h := startHost(t, newSandbox(t, binaries(t)), HostOptions{Name: "node", NoContainerd: true})
	require.NoError(t, h.WriteFile("/etc/kubernetes/kept", []byte("kept"), 0o600))
	require.NoError(t, h.WriteFile("/run/lost", nil, 0o600))

	require.NoError(t, h.powerOff())
	require.NoError(t, h.powerOn(t.Context()))

	assert.Equal(t, "kept", sh(t, h, "test ! -e /run/lost; cat /etc/kubernetes/kept"))
}
