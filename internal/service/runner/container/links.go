//go:build linux

package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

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
