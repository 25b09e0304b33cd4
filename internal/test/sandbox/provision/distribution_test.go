//go:build linux

package provision

import (
	"debug/elf"
	"encoding/binary"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func addDistribution(t *testing.T, p *provisioner) {
	t.Helper()
	for _, path := range []string{
		"bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr", "bin/runc", "bin/etcd", "bin/ip", "bin/iptables", "bin/mount",
		"bin/setpriv", "lib/systemd/systemd", "opt/cni/bin/bridge", "opt/cni/bin/host-local", "opt/cni/bin/loopback",
	} {
		addScript(t, p, path, "")
	}
	writeELF(t, p.root+"/bin/busybox", elf.PT_LOAD)
}

// writeELF writes a program with one segment; PT_INTERP makes it a dynamically linked one.
func writeELF(t *testing.T, path string, segment elf.ProgType) {
	t.Helper()
	header := elf.Header64{Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Prog elf.Prog64
	}{header, elf.Prog64{Type: uint32(segment)}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, data, 0o755))
}

func machineWithout(t *testing.T, programs ...string) *provisioner {
	t.Helper()
	p, _ := newMachine(t, http.NotFound)
	addDistribution(t, p)
	for _, program := range programs {
		require.NoError(t, os.Remove(filepath.Join(p.root, "bin", program)))
	}
	return p
}

func TestCompleteMachineIsLeftAlone(t *testing.T) {
	p, log := newMachine(t, http.NotFound)
	addDistribution(t, p)
	p.privileged = false

	bins, err := p.distribution(t.Context())
	require.NoError(t, err)
	assert.Equal(t, p.root+"/opt/cni/bin", bins.CNIDir)
	assert.Empty(t, log.String())
	assert.NoDirExists(t, p.cache)
}

func TestAptInstallsOnlyWhatIsMissing(t *testing.T) {
	p := machineWithout(t, "etcd", "iptables")
	addScript(t, p, "bin/systemctl", `echo systemctl "$@" >>"$ROOT/calls"`)
	addScript(t, p, "bin/apt-get", `echo "offline=$SYSTEMD_OFFLINE $*" >>"$ROOT/calls"
[ "$1" = install ] || exit 100
cd "$ROOT/bin"; cp ip etcd; cp ip iptables`)

	bins, err := p.distribution(t.Context())
	require.NoError(t, err)
	assert.Equal(t, p.root+"/bin/etcd", bins.Etcd)
	assert.Regexp(t, `^offline=1 update\noffline=1 install .*--no-remove .*=120 etcd-server iptables\nsystemctl disable etcd.service\n$`,
		read(t, p.root+"/calls"))
}

func TestDynamicBusyboxIsNotReplaced(t *testing.T) {
	p := machineWithout(t)
	writeELF(t, p.root+"/bin/busybox", elf.PT_INTERP)
	writeELF(t, p.root+"/static", elf.PT_LOAD)
	addScript(t, p, "bin/apt-get", `case $1 in download) cp "$ROOT/static" busybox.deb ;; install) exit 1 ;; esac`)
	addScript(t, p, "bin/dpkg-deb", `mkdir "$3/bin"; cp "$2" "$3/bin/busybox"`)

	bins, err := p.distribution(t.Context())
	require.NoError(t, err)
	assert.Equal(t, p.cache+"/busybox", bins.Busybox)
}

func TestMissingPackagesAreNamed(t *testing.T) {
	p := machineWithout(t, "runc", "ip")
	_, err := p.distribution(t.Context())
	require.ErrorContains(t, err, "your distribution's equivalents of: runc iproute2")

	addScript(t, p, "bin/apt-get", "")
	_, err = p.distribution(t.Context())
	require.ErrorContains(t, err, "programs of runc, iproute2 are still missing")

	p.privileged = false
	_, err = p.distribution(t.Context())
	require.ErrorContains(t, err, "sudo apt-get install runc iproute2")
}

func TestPromtoolIsUnpackedAndNeverInstalled(t *testing.T) {
	for _, pkg := range []string{"prometheus", "promtool"} {
		p := machineWithout(t)
		_, err := p.prometheus(t.Context(), "promtool")
		require.ErrorContains(t, err, "Put one on PATH")

		addScript(t, p, "bin/apt-get", `[ "$*" = "download `+pkg+`" ]; cp "$ROOT/bin/ip" any.deb`)
		addScript(t, p, "bin/dpkg-deb", `mkdir "$3/bin"; cp "$2" "$3/bin/promtool"`)
		path, err := p.prometheus(t.Context(), "promtool")
		require.NoError(t, err)
		assert.Equal(t, p.cache+"/promtool", path)
		assert.Equal(t, []string{"promtool"}, cachedFiles(t, p))
	}
}
