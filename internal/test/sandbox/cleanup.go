package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
