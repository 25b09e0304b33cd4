package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

// UnmountVolumes unmounts the volumes, including Secrets, that a kubelet left mounted for its pods. It deletes nothing.
func (t Tree) UnmountVolumes(l *launch.Launch) error {
	root, err := filepath.EvalSymlinks(t.path(l.RootDir()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}

	var errs error

	for _, dir := range []string{filepath.Join(root, "pods"), filepath.Join(root, "plugins")} {
		mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
		errs = errors.Join(errs, err)

		// EINVAL and ENOENT mean that the mount was already removed together with a peer mount.
		for _, mount := range slices.Backward(mounts) {
			if mount.Mountpoint == dir {
				continue
			}

			if err := unix.Unmount(mount.Mountpoint, unix.UMOUNT_NOFOLLOW); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
				errs = errors.Join(errs, fmt.Errorf("%s: %w", mount.Mountpoint, err))
			}
		}
	}

	return errs
}
