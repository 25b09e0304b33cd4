package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// guest runs a host as a QEMU virtual machine. Commands reach it through one SSH connection for
// each boot. That runs over a serial port, so it works whatever a test does to the guest's network.
type guest struct {
	*Host
	image   *provision.Guest
	hub     *netns
	ssh     *process // nil before the first boot
	tunnels atomic.Int64
}

// The contents of a guest's directory.
const (
	diskFile      = "disk"
	keyFile       = "key"
	controlSocket = "ssh.sock"
)

func (s *Sandbox) setUpGuest(ctx context.Context, h *Host) error {
	g := &guest{Host: h, image: s.bins.Guest, hub: s.hub}
	h.backend = g
	if err := s.makeDisk(ctx, g); err != nil {
		return fmt.Errorf("make the guest's disk: %w", err)
	}
	return s.connect(ctx, h, "tuntap add "+h.port()+" mode tap")
}

// serialAddress is where QEMU listens for the serial port's connection, on the hub's loopback interface.
func (g *guest) serialAddress() string { return fmt.Sprintf("127.0.0.%d", g.Address.As4()[3]) }

func (g *guest) qemuArgs() []string {
	// Emulation is fastest with one simple CPU, and without these protections. With fixed addresses,
	// QEMU need not translate a program again each time it starts. On a busy machine, udev needs minutes.
	const emulationOptions = "norandmaps mitigations=off init_on_alloc=0 cryptomgr.notests systemd.default_device_timeout_sec=900"
	cpu := []string{"-accel", "tcg", "-cpu", "Nehalem", "-smp", "1"}
	if hasKVM() {
		cpu = []string{"-accel", "kvm", "-cpu", "host", "-smp", "2"}
	}
	return append([]string{
		g.image.QEMU, "-nodefaults", "-display", "none", "-machine", "q35,sata=off,smbus=off", "-m", "4G",
		"-kernel", g.image.Kernel, "-initrd", g.image.Initrd,
		"-append", "root=/dev/vda rw console=ttyS0 quiet systemd.ssh_auto=no net.ifnames=0 " + emulationOptions,
		"-no-reboot", "-serial", "stdio", "-device", "virtio-rng",
		// What the guest has sent to its disk survives a kill of QEMU without being flushed on the machine.
		"-drive", "file=" + diskFile + ",format=raw,if=virtio,cache=unsafe",
		"-netdev", "tap,id=eth0,script=no,downscript=no,ifname=" + g.port(),
		"-device", fmt.Sprintf("virtio-net,netdev=eth0,mac=02:00:c0:00:02:%02x", g.Address.As4()[3]),
		"-chardev", "socket,id=ssh,server=on,wait=off,nodelay=on,port=22,host=" + g.serialAddress(),
		"-device", "virtio-serial", "-device", "virtserialport,chardev=ssh,name=ssh",
	}, cpu...)
}

// hasKVM also asks for hardware virtualization, because some machines have a /dev/kvm that cannot run a stock kernel.
func hasKVM() bool {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	_, err := os.Stat("/dev/kvm")
	return err == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpus)
}

func (g *guest) boot(ctx context.Context) error {
	if err := g.close(); err != nil {
		return err
	}
	groups, err := json.Marshal(g.cgroups.Groups)
	if err != nil {
		return err
	}
	forever := context.WithoutCancel(ctx)
	qemu, err := g.start("QEMU", helperCommand(forever, helperJoin, append([]string{string(groups)}, g.qemuArgs()...)...))
	if err != nil {
		return err
	}
	qemu.timeout = guestStartTimeout
	g.init.Store(qemu)
	g.ssh, err = g.start("ssh", g.sshCommand(forever, "-M", "-N", "-i", keyFile, "-o", "ConnectionAttempts=60",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "root@"+g.serialAddress()))
	if err != nil {
		return err
	}
	return qemu.await(ctx, "the guest's SSH server", func(ctx context.Context) error {
		_, err := g.Run(ctx, "true")
		return err
	})
}

func (g *guest) start(name string, cmd *exec.Cmd) (*process, error) {
	cmd.Dir, cmd.SysProcAttr = g.dir, daemonAttr(0)
	return startProcess(g.hub, name, filepath.Join(g.dir, "boot.log"), cmd)
}

func (g *guest) sshCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, g.image.SSH, append([]string{"-F", "none", "-S", controlSocket, "-o", "BatchMode=yes", "-o", "LogLevel=ERROR"}, args...)...)
	cmd.Dir, cmd.Env = g.dir, cleanEnv()
	return cmd
}

// session uses the guest's SSH connection. Without the ProxyCommand, ssh would make a new one if that is gone.
func (g *guest) session(ctx context.Context, args ...string) *exec.Cmd {
	return g.sshCommand(ctx, append([]string{"-o", "ProxyCommand=false", "guest"}, args...)...)
}

func (g *guest) command(ctx context.Context, name string, args []string) *exec.Cmd {
	words := xslices.Map(append([]string{name}, args...), func(word string) string {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	})
	return g.session(ctx, "cd /; export "+strings.Join(cleanEnv(), " ")+"; exec "+strings.Join(words, " "))
}

// dial succeeds even if nothing listens in the guest. The connection is then closed at once.
func (g *guest) dial(ctx context.Context, _, address string) (net.Conn, error) {
	socket := filepath.Join(g.dir, fmt.Sprintf("tunnel%d.sock", g.tunnels.Add(1)))
	if err := run(g.session(ctx, "-O", "forward", "-L", socket+":"+address)); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}

// writeFile syncs the file, so that it survives Reboot as it does on other hosts.
func (g *guest) writeFile(path string, data []byte, perm fs.FileMode) error {
	const script = `mkdir -p "${1%/*}/"; cat > "$1"; chmod "$2" "$1"; sync "$1"`
	cmd := g.Command(context.Background(), "sh", "-euc", script, "sh", path, fmt.Sprintf("%o", perm))
	cmd.Stdin = bytes.NewReader(data)
	return run(cmd)
}

// close ends the SSH connection of the last boot.
func (g *guest) close() error {
	if g.ssh == nil {
		return nil
	}
	if err := g.ssh.stop(); err != nil {
		return err
	}
	g.ssh = nil
	return os.RemoveAll(filepath.Join(g.dir, controlSocket))
}

// run hides a command's output unless it fails.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("run %s: %w: %s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(out))
	}
	return nil
}
