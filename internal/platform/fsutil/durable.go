// Package fsutil changes files so that a crash or a power cut leaves the old or the new, whole.
package fsutil

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile gives a file this content and mode, making its directory if need be.
// It reports whether it had to write, and touches nothing if not.
func WriteFile(name string, data []byte, mode fs.FileMode) (bool, error) {
	if info, err := os.Lstat(name); err == nil && info.Mode() == mode && info.Size() == int64(len(data)) {
		if old, err := os.ReadFile(name); err == nil && bytes.Equal(old, data) {
			return false, nil
		}
	}

	return true, Copy(name, bytes.NewReader(data), mode)
}

// Copy writes a file from a reader.
func Copy(name string, from io.Reader, mode fs.FileMode) error {
	if err := replace(name, from, mode); err != nil {
		// The temporary file's name would only confuse, and differs on each try.
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}

		return fmt.Errorf("write %s: %w", name, err)
	}

	return nil
}

func replace(name string, from io.Reader, mode fs.FileMode) error {
	dir := filepath.Dir(name)
	if err := MkdirAll(dir, 0o755); err != nil {
		return err
	}

	// Each file has one writer. A fixed name means that crashes leave at most one of these behind,
	// and the dot keeps the kubelet from taking it for a static pod.
	temporary := filepath.Join(dir, "."+filepath.Base(name)+".new")
	_ = os.Remove(temporary)

	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}

	_, err = io.Copy(file, from)
	if err = errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err == nil {
		err = Rename(temporary, name)
	}

	if err != nil {
		_ = os.Remove(temporary)
	}

	return err
}

// Rename moves a file within its file system.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}

	if filepath.Dir(from) != filepath.Dir(to) {
		return errors.Join(syncDir(filepath.Dir(to)), syncDir(filepath.Dir(from)))
	}

	return syncDir(filepath.Dir(to))
}

// Remove removes a file, if it is there.
func Remove(name string) error {
	if err := os.Remove(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}

	return syncDir(filepath.Dir(name))
}

// MkdirAll makes a directory with this mode, and its missing parents with 0755.
func MkdirAll(dir string, mode fs.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	if err := MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}

	if err := os.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}

	return syncDir(filepath.Dir(dir))
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}

	return errors.Join(file.Sync(), file.Close())
}
