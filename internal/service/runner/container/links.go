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

// linkedFiles are replaced on the host by renaming, which a bind mount would never show, and their
// directory cannot be bound. So they are links to the host's, as its first process sees them.
func linkedFiles() []string { return []string{"/etc/resolv.conf", "/etc/hosts"} }

// linkHostFiles makes those links below a container's root, but never in a mount: that is the host's.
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

		if err := os.Symlink("/proc/1/root"+pastAbsoluteLink(name), link); err != nil {
			return err
		}
	}

	return nil
}

// pastAbsoluteLink resolves what the kubelet would otherwise look for in its own root.
func pastAbsoluteLink(name string) string {
	if target, _ := os.Readlink(name); filepath.IsAbs(target) {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			return resolved
		}
	}

	return name
}
