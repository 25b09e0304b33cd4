package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// SetAside moves those of the files and directories that exist into dir, which is made private if it is needed.
func SetAside(dir string, names ...string) error {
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

// move copies a plain file that cannot be renamed, as to another file system.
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
