package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// HostOptions describes a host to start.
type HostOptions struct {
	// Name is the hostname. It must be unique among the sandbox's running hosts.
	Name string
	// Programs are installed in /usr/local/bin, under their base names.
	// Each replaces an earlier or default one of the same name, such as kubelet.
	Programs []string
	// Dirs are directories of the machine to mount at the same absolute paths.
	// The host's writes to them do not reach the machine.
	Dirs []string
	// NoContainerd leaves containerd stopped until StartContainerd.
	NoContainerd bool
	// NoKubelet leaves the kubelet off the host's PATH.
	NoKubelet bool
	// SystemdCgroups gives containerd the systemd cgroup driver instead of cgroupfs.
	SystemdCgroups bool
}

// Host is a throwaway Linux host with systemd as PID 1.
type Host struct {
	Name    string
	Address netip.Addr   // on eth0
	PodCIDR netip.Prefix // the addresses that its CNI bridge assigns

	spec    bootSpec
	dir     string
	image   string
	net     *netns
	cgroups cgroupPlan
	init    atomic.Pointer[process] // nil while the host is not running
	closed  atomic.Bool
	close   func() error
}

// StartHost boots a host, and returns when it is ready for a kubelet. The
// cluster may be started before it, after it, or not at all.
func (s *Sandbox) StartHost(ctx context.Context, opts HostOptions) (*Host, error) {
	s.lifecycle.RLock()
	defer s.lifecycle.RUnlock()
	h, err := s.addHost(opts.Name)
	if err != nil {
		return nil, fmt.Errorf("start host %q: %w", opts.Name, err)
	}
	if err := s.setUpHost(ctx, h, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start host %q: %w", opts.Name, err), h.Close())
	}
	return h, nil
}

func (s *Sandbox) addHost(name string) (*Host, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errClosed
	case !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,63}$`).MatchString(name):
		return nil, errors.New("a name must have 1 to 64 letters, digits, dots and hyphens, and start with a letter or digit")
	case slices.ContainsFunc(s.hosts, func(h *Host) bool { return h.Name == name && !h.closed.Load() }):
		return nil, errors.New("a running host already has that name")
	case len(s.hosts) == maxHosts:
		return nil, fmt.Errorf("a sandbox has addresses for only %d hosts", maxHosts)
	}
	id := fmt.Sprintf("host%d", len(s.hosts))
	h := &Host{Name: name, dir: filepath.Join(s.dir, id), image: s.imageFile(), cgroups: s.cgroups.child(id)}
	h.Address, h.PodCIDR = hostNetwork(len(s.hosts))
	h.close = sync.OnceValue(h.destroy)
	s.hosts = append(s.hosts, h)
	return h, nil
}

func (s *Sandbox) setUpHost(ctx context.Context, h *Host, opts HostOptions) (err error) {
	if i := slices.IndexFunc(opts.Dirs, func(dir string) bool { return !filepath.IsAbs(dir) }); i >= 0 {
		return fmt.Errorf("directory %q is not an absolute path", opts.Dirs[i])
	}
	if err := s.addPrograms(filepath.Join(h.dir, programsDir), opts); err != nil {
		return err
	}
	if h.net, err = newNetns(); err != nil {
		return err
	}
	if err := s.connect(ctx, h); err != nil {
		return err
	}
	h.spec = bootSpec{
		HostOptions: opts, Address: h.Address, PodCIDR: h.PodCIDR, Cgroups: h.cgroups.Groups,
		Systemd: s.bins.Systemd, CNIDir: s.bins.CNIDir, Shared: s.sharedDir(),
	}
	return h.powerOn(ctx)
}

func (h *Host) powerOn(ctx context.Context) error {
	if err := h.boot(ctx); err != nil || h.spec.NoContainerd {
		return err
	}
	return h.StartContainerd(ctx)
}

// Reboot cuts the host's power and starts it as StartHost did. It keeps its
// files, even those that were never synced, and its network settings.
func (h *Host) Reboot(ctx context.Context) error {
	err := h.powerOff()
	if err == nil {
		err = h.powerOn(ctx)
	}
	if err != nil {
		return fmt.Errorf("reboot host %q: %w", h.Name, err)
	}
	return nil
}

// addPrograms creates dir with the programs of a host's /usr/local/bin.
func (s *Sandbox) addPrograms(dir string, opts HostOptions) error {
	programs := map[string]string{
		"containerd": s.bins.Containerd, "containerd-shim-runc-v2": s.bins.Shim, "ctr": s.bins.Ctr,
		"runc": s.bins.Runc, "kubectl": s.bins.Kubectl,
	}
	if !opts.NoKubelet {
		programs["kubelet"] = s.bins.Kubelet
	}
	for _, program := range opts.Programs {
		programs[filepath.Base(program)] = program
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, source := range programs {
		if err := linkOrCopy(source, filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("add program %s: %w", name, err)
		}
	}
	return nil
}

// boot turns the host on, with the files it had when it was turned off.
func (h *Host) boot(ctx context.Context) error {
	if err := h.cgroups.create(); err != nil {
		return err
	}
	spec, err := json.Marshal(h.spec)
	if err != nil {
		return err
	}
	cmd := helperCommand(context.WithoutCancel(ctx), helperBoot, string(spec))
	cmd.Dir = h.dir
	cmd.SysProcAttr = daemonAttr(hostNamespaces)
	init, err := startProcess(h.net, "the host's init process", filepath.Join(h.dir, "boot.log"), cmd)
	if err != nil {
		return err
	}
	h.init.Store(init)
	err = init.await(ctx, "systemd", func(ctx context.Context) error {
		if err := h.systemdListens(); err != nil {
			return err
		}
		_, err := h.Run(ctx, "systemctl", "start", "multi-user.target")
		return err
	})
	if err != nil {
		return h.withJournal(ctx, err)
	}
	return nil
}

// systemdListens checks the root directory first. Until the helper has changed
// it, the socket would be that of the machine's own systemd.
func (h *Host) systemdListens() error {
	want, err := os.Stat(filepath.Join(h.dir, rootDir))
	if err != nil {
		return err
	}
	if got, err := os.Stat(h.Path("/")); err != nil || !os.SameFile(got, want) {
		return errors.New("the host's root is not mounted")
	}
	_, err = os.Stat(h.Path("/run/systemd/private"))
	return err
}

// withJournal adds the end of the host's journal to err, if it can be read.
func (h *Host) withJournal(ctx context.Context, err error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if h.systemdListens() != nil {
		return err
	}
	journal, readErr := h.Run(ctx, "journalctl", "--no-pager", "--quiet", "--lines", "20")
	if readErr != nil || journal == "" {
		return err
	}
	return fmt.Errorf("%w\nend of the journal:\n%s", err, strings.TrimSpace(journal))
}

// Close stops the host as a power cut would, and removes its files. Further
// calls do nothing.
func (h *Host) Close() error { return h.close() }

func (h *Host) destroy() error {
	defer h.closed.Store(true)
	err := h.powerOff()
	if h.net != nil {
		err = errors.Join(err, h.net.close())
	}
	if err = errors.Join(err, os.RemoveAll(h.dir)); err != nil {
		return fmt.Errorf("close host %q: %w", h.Name, err)
	}
	return nil
}

// powerOff kills the init process. The kernel then kills the other processes,
// and removes the host's mounts when the last one exits.
func (h *Host) powerOff() error {
	var err error
	if init := h.init.Swap(nil); init != nil {
		_ = init.cmd.Process.Kill() // before the thaw, so that nothing freezes again; stop reports a failure
		h.cgroups.thaw()
		err = init.stop()
	}
	return errors.Join(err, h.cgroups.remove())
}
