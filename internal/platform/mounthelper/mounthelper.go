// Package mounthelper finds the programs that the kubelet runs to mount its pods' volumes.
package mounthelper

import (
	"os"
	"path"
	"slices"
	"strings"
)

// Helper is the program that a type of volume needs.
type Helper struct {
	// Volume is the name of the kubelet's volume plugin, without "kubernetes.io/".
	Volume  string
	Program string
	// Package has the program in Debian and, if that differs, in Fedora.
	Package string
}

// all omits CSI volumes, whose drivers bring their own programs.
func all() []Helper {
	return []Helper{
		{"nfs", "mount.nfs", "nfs-common or nfs-utils"},
		{"azure-file", "mount.cifs", "cifs-utils"},
		{"cephfs", "mount.ceph", "ceph-common"},
		{"rbd", "rbd", "ceph-common"},
		{"glusterfs", "mount.glusterfs", "glusterfs-client or glusterfs-fuse"},
		{"iscsi", "iscsiadm", "open-iscsi or iscsi-initiator-utils"},
	}
}

// Needed returns the helpers for the volumes in a kubelet's root directory. A pod's directory
// for a type of volume remains after a reboot, and after a failed mount. No volume is accessed, so a dead server does not block it.
func Needed(rootDir string) ([]Helper, error) {
	pods, err := os.ReadDir(rootDir + "/pods")

	return slices.DeleteFunc(all(), func(h Helper) bool {
		return !slices.ContainsFunc(pods, func(pod os.DirEntry) bool {
			return exists(path.Join(rootDir, "pods", pod.Name(), "volumes", "kubernetes.io~"+h.Volume))
		})
	}), err
}

// IsIn reports whether a root file system has the program.
func (h Helper) IsIn(root string) bool {
	return slices.ContainsFunc(strings.Fields("/sbin /bin /usr/sbin /usr/bin /usr/local/sbin /usr/local/bin"), func(dir string) bool {
		return exists(path.Join(root, dir, h.Program))
	})
}

// exists does not follow a symlink, which may be relative to another root.
func exists(name string) bool {
	_, err := os.Lstat(name)

	return err == nil
}
