//go:build linux

package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// A kubelet creates, checks and binds the paths of hostPath and local volumes itself, so its root has
// to be the host's. An OCI runtime cannot be given that root. So it mounts the host's below the
// image's, and the agent exchanges the two while the task is created but not started.
const (
	// stagedRoot is where the runtime mounts the host's root.
	stagedRoot = "/.host"
	// After the exchange, these two read-only mounts are all that is left of the image. The host has only their mount points.
	programPath = "/run/keelson-kubelet/kubelet"
	imagePath   = "/run/keelson-kubelet/image"
)

var errRunNotMounted = errors.New("/run is not a mount point")

// stageHostRoot prepares a spec for enterHostRoot. mounts are those of the new root, starting with "/".
func stageHostRoot(mounts []specs.Mount) oci.SpecOpts {
	return func(_ context.Context, _ oci.Client, _ *containers.Container, s *oci.Spec) error {
		staged := slices.Clone(mounts)
		for i := range staged {
			staged[i].Destination = filepath.Join(stagedRoot, staged[i].Destination)
		}

		// The runtime checks that the program exists when it creates the task. This stand-in is never run.
		standIn := specs.Mount{Type: "bind", Source: "/bin/sh", Destination: programPath, Options: []string{"bind", "rprivate"}}

		s.Mounts = slices.Concat(staged, s.Mounts, []specs.Mount{standIn})
		s.Process.Args[0] = programPath

		return nil
	}
}

// enterHostRoot changes the root of a task that has not started. program and environment are the image's.
func enterHostRoot(pid uint32, program string, environment []string) error {
	err := inMountNamespace(pid, func() error {
		// Mounts made below /run from here on do not reach the host. This step comes first,
		// because it fails in any namespace but such a task's.
		if err := unix.Mount("", stagedRoot+"/run", "", unix.MS_SLAVE, ""); errors.Is(err, unix.EINVAL) {
			return errRunNotMounted
		} else if err != nil {
			return os.NewSyscallError("mount", err)
		}

		if err := keepImage(lookPath(program, environment)); err != nil {
			return err
		}

		return pivotRoot()
	})
	if err != nil {
		return fmt.Errorf("change to the host's root: %w", err)
	}

	return nil
}

// lookPath finds a program that is named without a directory.
func lookPath(program string, environment []string) string {
	dirs := "/usr/local/bin:/usr/bin:/bin"

	for _, variable := range environment {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = value
		}
	}

	for _, dir := range filepath.SplitList(dirs) {
		if name := filepath.Join(dir, program); !strings.Contains(program, "/") && !isMissing(name) {
			return name
		}
	}

	return program
}

func keepImage(program string) error {
	if err := os.MkdirAll(stagedRoot+imagePath, 0o755); err != nil {
		return err
	}

	if err := createFile(stagedRoot + programPath); err != nil {
		return err
	}

	// The runtime may have made the image's root shared, which pivot_root does not allow.
	if err := unix.Mount("", "/", "", unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}

	for source, target := range map[string]string{program: programPath, "/": imagePath} {
		if err := unix.Mount(source, stagedRoot+target, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount the image's %s: %w", source, err)
		}
	}

	return nil
}

// pivotRoot applies to every process in the namespace. The old root has to be put on a mount that is not shared.
func pivotRoot() error {
	if err := unix.PivotRoot(stagedRoot, stagedRoot+"/run"); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}

	// Unmounting a shared mount would unmount its peers on the host.
	if err := unix.Mount("", "/run", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}

	return os.NewSyscallError("umount", unix.Unmount("/run", unix.MNT_DETACH))
}

// inMountNamespace calls do on a thread that joins a process's mount namespace, and ends afterwards.
func inMountNamespace(pid uint32, do func() error) error {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return err
	}

	done := make(chan error)

	go func() {
		runtime.LockOSThread()

		// The main thread cannot end, and /proc/self shows its namespace. While it is locked, another is picked.
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()

			done <- inMountNamespace(pid, do)

			return
		}

		err := os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_FS))
		if err == nil {
			err = os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS))
		}

		if err == nil {
			unix.Umask(0o022)

			err = do()
		}

		done <- err
	}()

	return errors.Join(<-done, namespace.Close())
}
