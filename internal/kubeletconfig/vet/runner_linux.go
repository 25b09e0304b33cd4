package vet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

const nobody = 65534

// runProcess runs the binary with the strictest isolation that this process is allowed to set up.
func runProcess(ctx context.Context, binary string, args []string, dir string, output io.Writer) (int, error) {
	// The chown succeeds only for real root, which is also the only user that can switch to nobody.
	asNobody := os.Geteuid() == 0 && chownToNobody(dir) == nil

	program, err := openProgram(binary, filepath.Dir(dir), asNobody)
	if err != nil {
		return 0, err
	}
	defer func() { _ = program.Close() }()

	files, err := os.Open(dir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = files.Close() }()

	// Pdeathsig is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	for _, attr := range isolationLevels(asNobody) {
		cmd := command(ctx, args, attr)
		cmd.ExtraFiles = []*os.File{program, files}
		cmd.Stdout, cmd.Stderr = output, output

		if err = cmd.Start(); err != nil {
			continue
		}

		if err := cmd.Wait(); ctx.Err() != nil || cmd.ProcessState.ExitCode() < 0 {
			return 0, cmp.Or(ctx.Err(), err)
		}

		return cmd.ProcessState.ExitCode(), nil
	}

	return 0, cmp.Or(errors.Unwrap(err), err) // the wrapping error names only the file descriptor
}

// isolationLevels returns the process attributes to try, strictest first: namespaces may be forbidden.
func isolationLevels(asNobody bool) []syscall.SysProcAttr {
	if asNobody {
		user := &syscall.Credential{Uid: nobody, Gid: nobody}

		return []syscall.SysProcAttr{{Credential: user, Cloneflags: syscall.CLONE_NEWNET}, {Credential: user}}
	}

	return []syscall.SysProcAttr{{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}},
	}, {}}
}

func command(ctx context.Context, args []string, attr syscall.SysProcAttr) *exec.Cmd {
	attr.Setpgid, attr.Pdeathsig = true, syscall.SIGKILL

	cmd := exec.CommandContext(ctx, fdBinary, args...)
	cmd.Args[0] = "kubelet"
	// Without PATH the kubelet cannot run umount, and without NOTIFY_SOCKET it cannot notify systemd.
	cmd.Env = append(withoutGC(), "TMPDIR="+fdDir)
	cmd.Dir = "/"
	cmd.SysProcAttr = &attr
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second

	return cmd
}

func chownToNobody(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	})
}

// openProgram opens the binary, or a copy of it in the directory private if it is not world-executable.
func openProgram(binary, private string, asNobody bool) (*os.File, error) {
	path, err := exec.LookPath(binary)
	if err != nil {
		return nil, err
	}

	const readAndRunByAll = 0o005
	if info, err := os.Stat(path); err == nil && asNobody && info.Mode()&readAndRunByAll != readAndRunByAll {
		original := path
		path = filepath.Join(private, "kubelet")

		if err := copyProgram(original, path); err != nil {
			return nil, fmt.Errorf("copy it for an unprivileged user: %w", err)
		}
	}

	return os.Open(path)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()

	// A child forked meanwhile would hold the copy open for writing, and exec would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()

	target, err := os.Create(to)
	if err != nil {
		return err
	}

	_, err = io.Copy(target, source)

	return errors.Join(err, target.Chmod(0o555), target.Close())
}

// ContainerDir is the path of the kubelet's files inside a container.
const ContainerDir = "/keelson-vet"

// CheckWith is Check for a kubelet in a container. It needs root, and keeps temporary files under tempDir.
// The runner must use the user nobody and no network, and mount its dir writable at ContainerDir.
func CheckWith(ctx context.Context, run Runner, tempDir string, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return check(ctx, func(ctx context.Context, args []string, dir string, output io.Writer) (int, error) {
		if err := chownToNobody(dir); err != nil {
			return 0, err
		}

		return run(ctx, args, dir, output)
	}, tempDir, ContainerDir, in, spec)
}
