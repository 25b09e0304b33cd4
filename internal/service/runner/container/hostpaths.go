//go:build linux

package container

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// access is how a host path is mounted for the kubelet. Each value allows more than the one before.
type access int

const (
	readOnly        access = iota // skipped if the host does not have it
	readWrite                     // likewise
	createIfMissing               // and writable
	sharedMounts                  // also created if missing; only here do the kubelet's mounts propagate to the host
)

type hostPath struct {
	name   string
	access access
}

// hostPaths lists the host paths that a kubelet with these settings uses.
func hostPaths(l *launch.Launch, runtime cri.Info) []hostPath {
	var paths []hostPath

	add := func(mode access, names ...string) {
		for _, name := range names {
			if filepath.IsAbs(name) && filepath.Clean(name) != "/" {
				paths = append(paths, hostPath{filepath.Clean(name), mode})
			}
		}
	}

	// Certificates and device plugins stay in the default root directory even with --root-dir.
	add(sharedMounts, "/var/lib/kubelet", l.RootDir())
	add(createIfMissing, "/etc/kubernetes", "/var/log", l.Settings.PodLogsDir, l.Flag("log-dir"))
	add(createIfMissing, cmp.Or(l.Settings.VolumePluginDir, "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"))
	// A fresh /proc would lack the masks over sysctls that the host has if it is itself a container.
	add(readWrite, "/run", "/proc", "/sys", "/dev", runtime.StateDir, runtime.RootDir)
	add(readWrite, socketDir(l.RuntimeEndpoint()), socketDir(l.Settings.ImageServiceEndpoint))
	add(readWrite, bindPathsFor(l.Flag("lock-file"), l.Flag("log-file"))...)
	// The kubelet checks the type of a hostPath volume itself, and network plugins mount these.
	add(readWrite, "/etc/cni", "/opt/cni", "/var/lib/cni")
	add(readOnly, "/lib/modules", "/etc/machine-id", "/etc/os-release")
	add(readOnly, append(providerPaths(l), l.Flag("config-dir"))...)
	add(readOnly, bindPathsFor(l.Flag("image-credential-provider-config"), l.Settings.TLSCertFile, l.Settings.TLSPrivateKeyFile)...)

	if name := l.Settings.ResolverConfig; name != nil && !slices.Contains(linkedFiles(), *name) {
		add(readOnly, bindPathsFor(*name)...)
	}

	// For a graceful shutdown, it raises logind's delay with a file here.
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		add(createIfMissing, "/etc/systemd/logind.conf.d")
	}

	return paths
}

// providerPaths lists the credential providers one by one if mounting their directory would hide the
// image's programs, including the kubelet.
func providerPaths(l *launch.Launch) []string {
	dir := filepath.Clean(l.Flag("image-credential-provider-bin-dir"))
	if !slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"}, dir) {
		return []string{dir}
	}

	type provider struct{ Name string }

	var config struct{ Providers []provider }

	_ = l.Spec.CredentialProviderConfig.Decode(&config) // the kubelet reports a bad one

	return xslices.Map(config.Providers, func(p provider) string { return filepath.Join(dir, p.Name) })
}

func socketDir(endpoint string) string { return filepath.Dir(strings.TrimPrefix(endpoint, "unix://")) }

// bindPathsFor returns the directories of files and of their symlink targets, so that a replaced file is
// visible too. For a top-level directory such as /etc, which would hide too much of the image, it returns the file.
func bindPathsFor(files ...string) []string {
	var names []string

	for _, file := range files {
		resolved, _ := filepath.EvalSymlinks(file)

		for _, name := range []string{file, resolved} {
			if dir := filepath.Dir(name); strings.Count(dir, "/") > 1 {
				name = dir
			}

			names = append(names, name)
		}
	}

	return names
}

// prepareMounts creates the missing directories, and returns the kubelet's mounts.
func prepareMounts(l *launch.Launch, runtime cri.Info) ([]specs.Mount, error) {
	var present []hostPath

	for _, path := range hostPaths(l, runtime) {
		if ok, err := path.ensure(); err != nil {
			return nil, err
		} else if ok {
			present = append(present, path)
		}
	}

	mounts, err := arrange(present, l.Spec.ExtraMounts, runtime.StateDir, socketDir(l.RuntimeEndpoint()))
	if err != nil {
		return nil, reconcile.Invalid(err)
	}

	for _, extra := range l.Spec.ExtraMounts {
		m := extraMount(extra)
		if _, err := os.Stat(m.Source); isBind(m) && errors.Is(err, fs.ErrNotExist) {
			if err := os.MkdirAll(m.Source, 0o755); err != nil {
				return nil, fmt.Errorf("create the source of the mount at %s: %w", m.Destination, err)
			}
		}
	}

	return mounts, nil
}

// ensure creates the path if its access says so, and reports whether it can be mounted.
func (p hostPath) ensure() (bool, error) {
	switch p.access {
	case sharedMounts:
		if err := os.MkdirAll(p.name, 0o750); err != nil {
			return false, err
		}

		return true, checkShared(p.name)
	case createIfMissing:
		// On a read-only /usr or /etc a kubelet could not create it either, and works without it.
		return os.MkdirAll(p.name, 0o755) == nil, nil
	default:
		_, err := os.Stat(p.name)

		return err == nil, nil
	}
}

// checkShared prevents pods from starting with empty Secret volumes, for which nothing would report an error.
func checkShared(dir string) error {
	mounted, err := mount.Lookup(dir)
	if err != nil {
		return fmt.Errorf("find the mount that contains %s: %w", dir, err)
	}

	if !strings.Contains(mounted.Optional, "shared:") {
		return reconcile.Waiting("%s to be on a shared mount, or no volume would reach a pod; run `mount --make-rshared %s`, now and at every boot",
			dir, mounted.Mountpoint)
	}

	return nil
}

// linkedFiles are replaced on the host by a rename, which a bind mount of the file would not show, and
// all of /etc cannot be mounted. So the container gets symlinks to the host's files, through /proc/1/root.
func linkedFiles() []string { return []string{"/etc/resolv.conf", "/etc/hosts"} }

// linkHostFiles creates those symlinks in a container's root, but never inside a mount, where that would change the host's files.
func linkHostFiles(root string, mounts []specs.Mount) error {
	etc, err := os.Lstat(filepath.Join(root, "etc"))
	if err != nil {
		return err
	}

	if host, _ := os.Stat("/etc"); !etc.IsDir() || os.SameFile(etc, host) {
		return nil
	}

	for _, name := range linkedFiles() {
		if slices.ContainsFunc(mounts, func(m specs.Mount) bool { return within(name, m.Destination) }) {
			continue
		}

		link := filepath.Join(root, name)
		if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("replace the image's %s: %w", name, err)
		}

		if err := os.Symlink("/proc/1/root"+resolveAbsoluteLink(name), link); err != nil {
			return err
		}
	}

	return nil
}

// resolveAbsoluteLink follows an absolute symlink, which the kubelet would otherwise resolve in its own root.
func resolveAbsoluteLink(name string) string {
	if target, _ := os.Readlink(name); filepath.IsAbs(target) {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			return resolved
		}
	}

	return name
}
