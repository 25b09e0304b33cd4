package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/test/sandbox/internal/flock"
)

const (
	dirPrefix = "keelson-sandbox-"

	// stopTimeout limits the wait for killed processes to exit.
	stopTimeout = 30 * time.Second
)

// baseDir prefers /var/tmp because /tmp is often in memory.
func baseDir() (string, error) {
	dir, err := filepath.Abs(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", fmt.Errorf("find the temporary directory: %w", err)
	}
	return dir, nil
}

// createLockedDir creates a sandbox's directory. The lock shows that the sandbox is in use.
func createLockedDir(base string) (string, *os.File, error) {
	for {
		dir, err := os.MkdirTemp(base, dirPrefix)
		if err != nil {
			return "", nil, err
		}
		// Until it is locked, another run may remove it as abandoned.
		lock, err := flock.Try(dir)
		if errors.Is(err, flock.ErrHeld) || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return "", nil, errors.Join(err, os.Remove(dir))
		}
		if _, err := os.Stat(dir); err == nil {
			return dir, lock, nil
		}
		_ = lock.Close()
	}
}

// removeAbandoned removes the sandboxes under base that are not locked.
func removeAbandoned(base string) error {
	entries, err := os.ReadDir(base)
	if err != nil {
		return err
	}
	var errs []error
	for _, entry := range entries {
		if isSandboxDir(entry) {
			errs = append(errs, removeIfAbandoned(filepath.Join(base, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

// isSandboxDir is strict because anyone can write to the base directory, and a
// sandbox's record names cgroups whose processes get killed.
func isSandboxDir(entry fs.DirEntry) bool {
	serial, ok := strings.CutPrefix(entry.Name(), dirPrefix)
	if !ok || serial == "" || strings.Trim(serial, "0123456789") != "" || !entry.IsDir() {
		return false
	}
	info, err := entry.Info()
	return err == nil && ownedByCaller(info)
}

func removeIfAbandoned(dir string) error {
	lock, err := flock.Try(dir)
	if errors.Is(err, flock.ErrHeld) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(removeSandbox(dir), lock.Close())
}

// removeSandbox removes the two things that outlive a sandbox's processes:
// its cgroups, and then the directory that records them.
func removeSandbox(dir string) error {
	plan, err := readCgroupRecord(dir)
	if err != nil {
		return err
	}
	if err := plan.remove(); err != nil {
		return err
	}
	// A process that is still exiting may create another file.
	return retryRemoval(func() error { return os.RemoveAll(dir) })
}

func retryRemoval(remove func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return poll(ctx, func(context.Context) error { return remove() })
}

const janitorReady = "ready\n"

// startJanitor starts a process that removes a sandbox whose owner exits without
// closing it. The owner therefore needs no signal handler, and may panic or be killed.
func startJanitor(ctx context.Context, dir string, lock *os.File) (*exec.Cmd, error) {
	cmd := helperCommand(context.WithoutCancel(ctx), helperJanitor, dir)
	// Sharing stderr also makes whoever reads it, such as `go test`, wait for the clean-up.
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = ownSession()
	// cmd holds the pipe open until Wait, so the janitor reads EOF only when the owner exits.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the janitor: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	reply := make([]byte, len(janitorReady))
	if _, err := io.ReadFull(stdout, reply); err != nil || string(reply) != janitorReady {
		err = cmp.Or(context.Cause(ctx), errors.New("it did not answer: call sandbox.Main first in main or TestMain"))
		return nil, errors.Join(fmt.Errorf("start the janitor: %w", err), stopJanitor(cmd))
	}
	return cmd, nil
}

func stopJanitor(cmd *exec.Cmd) error {
	if err := cmd.Process.Kill(); err != nil {
		return fmt.Errorf("stop the janitor: %w", err)
	}
	_ = cmd.Wait() // it only reports the kill
	return nil
}

func runJanitor(dir string) error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	// This fails only if the owner has exited, which the read below detects.
	_, _ = os.Stdout.WriteString(janitorReady)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return fmt.Errorf("wait for the owner to exit: %w", err)
	}
	return removeSandbox(dir)
}
