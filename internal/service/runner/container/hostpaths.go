//go:build linux

package container

import (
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
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

const providerDirFlag = "image-credential-provider-bin-dir"

// volumeDirs lists where the kubelet's mounts must propagate to the host.
// Certificates and device plugins stay in the default root directory even with --root-dir.
func volumeDirs(l *launch.Launch) []string { return []string{"/var/lib/kubelet", l.RootDir()} }

// hostRootMounts creates the missing directories and mount points, and returns the mounts of a kubelet in the host's root.
func hostRootMounts(l *launch.Launch, runtime cri.Info) ([]specs.Mount, error) {
	if err := createSources(l); err != nil {
		return nil, err
	}

	// The runtime would resolve an absolute symlink in the image's root.
	extras := xslices.Map(l.Spec.ExtraMounts, func(extra k8s.Mount) k8s.Mount {
		if extra.Destination = resolve(extra.Destination); isBind(extraMount(extra)) {
			extra.Source = resolve(extra.Source)
		}

		return extra
	})

	mounts, err := arrange(hostRoot(xslices.Map(volumeDirs(l), resolve), extras), extras, runtime.StateDir)
	if err != nil {
		return nil, reconcile.Invalid(err)
	}

	for i, m := range mounts {
		if !inPlace(enclosing(mounts[:i], m.Destination)) {
			continue
		}

		if err := createMountPoint(m); err != nil {
			return nil, fmt.Errorf("create the mount point of an extra mount on the host: %w; choose a destination that exists or can be created", err)
		}
	}

	return mounts, nil
}

// providers lists the paths of the credential providers.
func providers(l *launch.Launch) []string {
	type provider struct{ Name string }

	var config struct{ Providers []provider }

	_ = l.Spec.CredentialProviderConfig.Decode(&config) // the kubelet reports a bad one

	return xslices.Map(config.Providers, func(p provider) string { return filepath.Join(l.Flag(providerDirFlag), p.Name) })
}

// hostRootArgs points the kubelet at the image's credential providers if neither the host nor a mount has them.
func hostRootArgs(l *launch.Launch, mounts []specs.Mount) []string {
	if !slices.ContainsFunc(providers(l), func(name string) bool { return isMissing(name) && inPlace(enclosing(mounts, resolve(name))) }) {
		return l.Spec.Args
	}

	return append(slices.Clone(l.Spec.Args), "--"+providerDirFlag+"="+filepath.Join(imagePath, l.Flag(providerDirFlag)))
}

// createSources creates the missing host directories that are mounted.
func createSources(l *launch.Launch) error {
	for _, dir := range volumeDirs(l) {
		if err := fsutil.MkdirAll(dir, 0o750); err != nil {
			return err
		}

		if err := checkShared(dir); err != nil {
			return err
		}
	}

	for _, extra := range l.Spec.ExtraMounts {
		if m := extraMount(extra); isBind(m) && isMissing(m.Source) {
			if err := os.MkdirAll(m.Source, 0o755); err != nil {
				return fmt.Errorf("create the source of the mount at %s: %w", m.Destination, err)
			}
		}
	}

	return nil
}

// createMountPoint does what the runtime would, but while the old kubelet still runs.
func createMountPoint(m specs.Mount) error {
	if !isMissing(m.Destination) {
		return nil
	}

	if source, err := os.Stat(m.Source); err != nil || source.IsDir() || !isBind(m) {
		return os.MkdirAll(m.Destination, 0o755)
	}

	if err := os.MkdirAll(filepath.Dir(m.Destination), 0o755); err != nil {
		return err
	}

	return createFile(m.Destination)
}

// createFile leaves an existing file as it is.
func createFile(name string) error {
	file, err := os.OpenFile(name, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}

	return file.Close()
}

func isMissing(name string) bool {
	_, err := os.Stat(name)

	return errors.Is(err, fs.ErrNotExist)
}

// resolve follows the symlinks in the part of a path that exists.
func resolve(name string) string {
	name = filepath.Join("/", name)
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}

	return filepath.Join(resolve(filepath.Dir(name)), filepath.Base(name))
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
