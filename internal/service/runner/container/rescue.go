//go:build linux

package container

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/moby/sys/mountinfo"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// The first release ran the kubelet in a writable snapshot of its image. A subPath of a host directory
// that was not mounted there was created in that snapshot, and pods wrote their data to it.

// noticePrefix starts the name of a file in the state directory that reports a kept snapshot.
const noticePrefix = "kept-"

// rescue protects the snapshot of a container without a task from deletion if it may hold pods' data, and reports whether it does.
func (c *client) rescue(ctx context.Context, container containerd.Container) (bool, error) {
	spec, err := container.Spec(ctx)
	if err != nil || spec.Root.Readonly {
		return false, err
	}

	info, err := container.Info(ctx)
	if err != nil {
		return false, err
	}

	snapshotter := c.SnapshotService(info.Snapshotter)

	mounts, err := snapshotter.Mounts(ctx, info.SnapshotKey)
	if err != nil {
		return false, ignoreNotFound(err)
	}

	ctr := "ctr -n " + ownNamespace + " snapshots --snapshotter " + info.Snapshotter
	place := fmt.Sprintf("the snapshot that `%s mounts /mnt %s | sh` mounts", ctr, info.SnapshotKey)

	// Only with overlayfs can the writes be told from the image's files.
	if dir := upperDir(mounts); dir != "" {
		if !hasContent(dir) && !isMounted(dir) {
			return false, nil
		}

		place = dir
	}

	const gcRoot = "containerd.io/gc.root"
	if _, err := snapshotter.Update(ctx, snapshots.Info{Name: info.SnapshotKey, Labels: map[string]string{gcRoot: "pod data"}}, "labels."+gcRoot); err != nil {
		return false, err
	}

	notice := filepath.Join(info.Labels[ownerLabel], noticePrefix+info.SnapshotKey)
	_, err = fsutil.WriteFile(notice, fmt.Appendf(nil,
		"an earlier kubelet's container may hold data that pods wrote to hostPath volumes, in %s; "+
			"stop those pods, copy the data to the same paths on the host, then run `%s rm %s; rm %s`", place, ctr, info.SnapshotKey, notice), 0o600)

	return true, err
}

const upperOption = "upperdir="

func upperDir(mounts []mount.Mount) string {
	for _, m := range mounts {
		for _, option := range m.Options {
			if dir, ok := strings.CutPrefix(option, upperOption); ok {
				return dir
			}
		}
	}

	return ""
}

// hasContent ignores directories, links and empty files, which every container has as its mount points. It is true if in doubt.
func hasContent(dir string) bool {
	return filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			return fs.ErrExist
		}

		return err
	}) != nil
}

// isMounted reports whether a pod can still write to an overlay. It is true if in doubt.
func isMounted(upperDir string) bool {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("overlay"))

	return err != nil || slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
		return slices.Contains(strings.Split(m.VFSOptions, ","), upperOption+upperDir)
	})
}

// notices returns what rescue has reported.
func (b *Backend) notices() (texts []string) {
	entries, _ := os.ReadDir(b.StateDir)

	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), noticePrefix+kubeletID) {
			if text, err := os.ReadFile(filepath.Join(b.StateDir, entry.Name())); err == nil {
				texts = append(texts, string(text))
			}
		}
	}

	return texts
}
