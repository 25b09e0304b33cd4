package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MoveToBackup moves files and directories into dir, and skips those that do not exist.
// It creates dir, with mode 0700, only if there is something to move.
func MoveToBackup(dir string, names ...string) error {
	for _, name := range names {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			continue
		}

		if err := MkdirAll(dir, 0o700); err != nil {
			return err
		} else if err := move(name, filepath.Join(dir, filepath.Base(name))); err != nil {
			return err
		}
	}

	return nil
}

// move falls back to copying a regular file if renaming fails, as it does across file systems.
func move(from, to string) error {
	renameErr := Rename(from, to)
	if renameErr == nil {
		return nil
	}

	data, err := os.ReadFile(from)
	if err != nil {
		return renameErr
	} else if _, err := WriteFile(to, data, 0o600); err != nil {
		return err
	}

	return Remove(from)
}
