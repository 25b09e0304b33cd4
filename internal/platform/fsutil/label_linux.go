package fsutil

import (
	"context"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// Labelling never fails a write: most hosts have no SELinux, and some file systems have one label for all files.

// CopyLabel gives a file the SELinux label of another, if that has one.
func CopyLabel(from, to string) {
	const attribute = "security.selinux"

	label := make([]byte, 4096)
	if size, err := unix.Getxattr(from, attribute, label); err == nil {
		_ = unix.Setxattr(to, attribute, label[:size], 0)
	}
}

// labelDir gives a new directory the label that the policy has for its path, rather than its parent's.
// Files that are created in it inherit that.
func labelDir(dir string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	_ = exec.CommandContext(ctx, "restorecon", "--", dir).Run()
}
