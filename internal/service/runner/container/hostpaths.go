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

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// access is how a kubelet gets a path of the host's.
type access int

const (
	// Paths to read or to write are left out if the host lacks them.
	toRead access = iota
	toWrite
	// toFill is made if need be.
	toFill
	// toMountIn is too, and is the only kind whose mounts reach the host.
	toMountIn
)

type hostPath struct {
	name   string
	access access
}

// hostPaths lists what a kubelet with these settings uses of the host.
func hostPaths(l *launch.Launch, runtime cri.Info) []hostPath {
	var paths []hostPath

	add := func(how access, names ...string) {
		for _, name := range names {
			if filepath.IsAbs(name) && filepath.Clean(name) != "/" {
				paths = append(paths, hostPath{filepath.Clean(name), how})
			}
		}
	}

	// Certificates and device plugins stay in the usual root directory when it is moved.
	add(toMountIn, "/var/lib/kubelet", l.RootDir())
	add(toFill, "/etc/kubernetes", "/var/log", l.Settings.PodLogsDir, l.Flag("log-dir"))
	add(toFill, cmp.Or(l.Settings.VolumePluginDir, "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"))
	// A fresh /proc would lack the masks that a host which is itself a container has on its tunables.
	add(toWrite, "/run", "/proc", "/sys", "/dev", runtime.StateDir, runtime.RootDir)
	add(toWrite, socketDir(l.RuntimeEndpoint()), socketDir(l.Settings.ImageServiceEndpoint))
	add(toWrite, holders(l.Flag("lock-file"), l.Flag("log-file"))...)
	// The kubelet checks the type of a hostPath volume itself, and network plugins ask for these.
	add(toWrite, "/etc/cni", "/opt/cni", "/var/lib/cni")
	add(toRead, "/lib/modules", "/etc/machine-id", "/etc/os-release")
	add(toRead, append(providerPaths(l), l.Flag("config-dir"))...)
	add(toRead, holders(l.Flag("image-credential-provider-config"), l.Settings.TLSCertFile, l.Settings.TLSPrivateKeyFile)...)

	if name := l.Settings.ResolverConfig; name != nil && !slices.Contains(linkedFiles(), *name) {
		add(toRead, holders(*name)...)
	}

	// For a graceful shutdown, it raises logind's delay with a file here.
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		add(toFill, "/etc/systemd/logind.conf.d")
	}

	return paths
}

// providerPaths names the credential providers one by one where their directory would hide the
// image's programs, the kubelet among them.
func providerPaths(l *launch.Launch) []string {
	dir := filepath.Clean(l.Flag("image-credential-provider-bin-dir"))
	if !slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"}, dir) {
		return []string{dir}
	}

	var (
		config struct {
			Providers []struct {
				Name string `json:"name"`
			} `json:"providers"`
		}
		names []string
	)

	_ = l.Spec.CredentialProviderConfig.Decode(&config) // the kubelet reports a bad one

	for _, provider := range config.Providers {
		names = append(names, filepath.Join(dir, provider.Name))
	}

	return names
}

func socketDir(endpoint string) string { return filepath.Dir(strings.TrimPrefix(endpoint, "unix://")) }

// holders returns what to bind for files to be seen: their directories, so that a renewed one is
// seen too, and those that their links lead to. One such as /etc would hide too much of the image.
func holders(files ...string) []string {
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

// prepareMounts makes the directories that are missing, and returns the kubelet's mounts.
func prepareMounts(l *launch.Launch, runtime cri.Info) ([]specs.Mount, error) {
	var present []hostPath

	for _, path := range hostPaths(l, runtime) {
		if ok, err := path.provide(); err != nil {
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
				return nil, fmt.Errorf("make the source of the mount at %s: %w", m.Destination, err)
			}
		}
	}

	return mounts, nil
}

// provide reports whether the path is there to be bound.
func (p hostPath) provide() (bool, error) {
	switch p.access {
	case toMountIn:
		if err := os.MkdirAll(p.name, 0o750); err != nil {
			return false, err
		}

		return true, checkShared(p.name)
	case toFill:
		// On a read-only /usr or /etc a kubelet could not make it either, and gets by.
		return os.MkdirAll(p.name, 0o755) == nil, nil
	default:
		_, err := os.Stat(p.name)

		return err == nil, nil
	}
}

// checkShared guards against pods that would start with empty secrets, and no error anywhere.
func checkShared(dir string) error {
	holder, err := mount.Lookup(dir)
	if err != nil {
		return fmt.Errorf("find the mount that holds %s: %w", dir, err)
	}

	if !strings.Contains(holder.Optional, "shared:") {
		return reconcile.Waiting("%s to be on a shared mount, or no volume would reach a pod; run `mount --make-rshared %s`, now and at every boot",
			dir, holder.Mountpoint)
	}

	return nil
}
