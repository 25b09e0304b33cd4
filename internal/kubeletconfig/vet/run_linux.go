package vet

import (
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
)

const nobody = 65534

// run executes the probe under the strictest confinement that this process can set up.
func run(ctx context.Context, binary, dir string, args []string) (outcome, error) {
	// The change of owner fails for all but a real root, who alone can become another user.
	asNobody := os.Geteuid() == 0 && giveAway(dir) == nil

	program, err := openProgram(binary, filepath.Dir(dir), asNobody)
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = program.Close() }()

	stage, err := os.Open(dir)
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = stage.Close() }()

	// Pdeathsig is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	for _, attr := range confinements(asNobody) {
		var output tail

		cmd := command(ctx, args, attr)
		cmd.ExtraFiles = []*os.File{program, stage}
		cmd.Stdout, cmd.Stderr = &output, &output

		if err = cmd.Start(); err == nil {
			return wait(ctx, cmd, &output)
		}
	}

	if inner := errors.Unwrap(err); inner != nil {
		err = inner // the wrapper names only the descriptor
	}

	return outcome{}, fmt.Errorf("start it: %w", err)
}

// confinements lists the ways to start the probe, best first: namespaces may be forbidden.
func confinements(asNobody bool) []syscall.SysProcAttr {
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

	cmd := exec.CommandContext(ctx, binaryPath, args...)
	cmd.Args[0] = "kubelet"
	// With no PATH the kubelet finds no umount to try out, and with no NOTIFY_SOCKET no systemd to ping.
	cmd.Env = []string{"TMPDIR=" + stagePath}
	cmd.Dir = "/"
	cmd.SysProcAttr = &attr
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second

	return cmd
}

func wait(ctx context.Context, cmd *exec.Cmd, output *tail) (outcome, error) {
	err := cmd.Wait()

	switch {
	case ctx.Err() != nil:
		return outcome{}, fmt.Errorf("wait for its verdict: %w", ctx.Err())
	case cmd.ProcessState == nil || !cmd.ProcessState.Exited():
		return outcome{}, fmt.Errorf("wait for its verdict: %w", err)
	default:
		return outcome{status: cmd.ProcessState.ExitCode(), output: string(*output)}, nil
	}
}

func giveAway(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	})
}

// openProgram opens the binary, or a copy of it in private if only its owner may run it.
func openProgram(binary, private string, asNobody bool) (*os.File, error) {
	path, err := exec.LookPath(binary)
	if err != nil {
		return nil, err
	}

	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}

	const readAndRunByAll = 0o005
	if asNobody && info.Mode()&readAndRunByAll != readAndRunByAll {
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

	// A child forked meanwhile would hold the copy open for writing, and so make it unfit to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()

	target, err := os.Create(to)
	if err != nil {
		return err
	}

	_, err = io.Copy(target, source)

	return errors.Join(err, target.Chmod(0o555), target.Close())
}

// tail keeps the last megabyte written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const limit = 1 << 20

	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-limit):]

	return len(p), nil
}
