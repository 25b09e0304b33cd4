package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/base/sysctl"
)

// The functions here run in the boot helper, whose working directory is the
// host's directory, before the root is changed.

// inRoot returns the location of a host's path before the root is changed.
func inRoot(path string) string { return resolveIn(rootDir, path) }

// makeSkeleton creates the host's root as a plain directory, so /var starts
// empty and is on a real file system, which containerd's snapshots and the
// kubelet's disk statistics need.
func makeSkeleton() error {
	for _, dir := range []string{"home", "mnt", "opt", "root", "srv", "tmp", "var/cache", "var/lib", "var/log", "var/tmp"} {
		if err := os.MkdirAll(filepath.Join(rootDir, dir), 0o755); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Chmod(inRoot("/tmp"), fs.ModeSticky|0o777),
		os.Chmod(inRoot("/var/tmp"), fs.ModeSticky|0o777),
		symlink("../run", "/var/run"),
		symlink("../run/lock", "/var/lock"),
		mount(rootDir, rootDir, "", unix.MS_BIND, ""),
		mountNew("tmpfs", "/run", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"),
	)
}

// mountSystem mounts the machine's programs, their settings and its package database.
func mountSystem() error {
	for _, dir := range []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/var/lib/dpkg"} {
		target, err := os.Readlink(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err == nil:
			err = symlink(target, dir)
		default:
			err = overlay(dir, dir)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b bootSpec) mountExtras() error {
	for _, dir := range b.Dirs {
		if err := overlay(dir, dir); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(inRoot(b.Shared), 0o755); err != nil {
		return err
	}
	return errors.Join(
		// The programs are hard links to the machine's files, and the overlay protects them from writes.
		overlay(programsDir, "/usr/local/bin"),
		overlay(b.CNIDir, "/opt/cni/bin"),
		bind(b.Shared, inRoot(b.Shared), unix.MS_RDONLY),
	)
}

// mountProc makes the kernel's tunables read-only, except those of the host's
// network namespace. Those that the kubelet requires are replaced by plain files.
// They start with the required values, so that the kubelet does not write them:
// killed during a write, it would leave an empty file, on which every later kubelet fails.
func mountProc() error {
	if err := mountNew("proc", "/proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus"} {
		path := inRoot("/proc/" + name)
		if err := bind(path, path, unix.MS_RDONLY); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := bind(inRoot("/proc/sys/net"), inRoot("/proc/sys/net"), 0); err != nil {
		return err
	}
	for _, tunable := range sysctl.All() {
		mask := filepath.Join(tunablesDir, tunable.Name)
		if err := writeFile(mask, []byte(tunable.Value+"\n"), 0o644); err != nil {
			return err
		}
		if err := bind(mask, inRoot(tunable.Path()), 0); err != nil {
			return err
		}
	}
	return nil
}

// mountSys mounts the cgroup hierarchies again, because a mount made in the
// host's cgroup namespace has the host's cgroup as its root.
func (b bootSpec) mountSys() error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := mountNew("sysfs", "/sys", flags|unix.MS_RDONLY, ""); err != nil {
		return err
	}
	for _, m := range cgroupMounts(b.Cgroups) {
		if err := mountNew(m.fsType, m.target, flags, m.options); err != nil {
			return err
		}
		for _, alias := range m.aliases {
			if err := symlink(filepath.Base(m.target), alias); err != nil {
				return err
			}
		}
	}
	return nil
}

// mountDev leaves out the machine's disks and consoles. The kubelet does not
// start without kmsg, where it watches for OOM kills.
func mountDev() error {
	if err := mountNew("tmpfs", "/dev", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	for _, node := range []struct {
		name               string
		major, minor, mode uint32
	}{
		{"null", 1, 3, 0o666},
		{"zero", 1, 5, 0o666},
		{"full", 1, 7, 0o666},
		{"random", 1, 8, 0o666},
		{"urandom", 1, 9, 0o666},
		{"kmsg", 1, 11, 0o444},
		{"tty", 5, 0, 0o666},
	} {
		path := inRoot("/dev/" + node.name)
		if err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(node.major, node.minor))); err != nil {
			return fmt.Errorf("create /dev/%s: %w", node.name, err)
		}
		if err := os.Chmod(path, fs.FileMode(node.mode)); err != nil {
			return err
		}
	}
	return errors.Join(
		mountNew("devpts", "/dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,gid=5"),
		mountNew("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"),
		symlink("pts/ptmx", "/dev/ptmx"),
	)
}

// overlay mounts lower at the host's path target, and keeps writes in the host's directory.
func overlay(lower, target string) error {
	layer := filepath.Join(layersDir, url.QueryEscape(target))
	for _, dir := range []string{layer + "/upper", layer + "/work"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	lower = strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace(lower)
	return mountNew("overlay", target, 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", lower, layer))
}

// mountNew mounts a new file system at the host's path target.
func mountNew(fsType, target string, flags uintptr, options string) error {
	if err := os.MkdirAll(inRoot(target), 0o755); err != nil {
		return err
	}
	return mount(fsType, inRoot(target), fsType, flags, options)
}

// bind needs a remount, because a new bind mount inherits its source's flags.
func bind(source, target string, flags uintptr) error {
	if err := mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|flags, "")
}

func mount(source, target, fsType string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, fsType, flags, options); err != nil {
		return fmt.Errorf("mount %q at %s with options %q: %w", source, target, options, err)
	}
	return nil
}

// symlink creates a link at the host's path, unless an earlier boot has created it.
func symlink(target, path string) error {
	err := os.Symlink(target, filepath.Join(inRoot(filepath.Dir(path)), filepath.Base(path)))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
