package fsutil

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
)

// Disk changes private files. Tests put their own in its place, to fail or to stop at any write.
type Disk interface {
	Write(name string, data []byte) error
	Remove(name string) error
}

// Private is the real Disk. Its files are for their owner alone.
type Private struct{}

// Write implements Disk.
func (Private) Write(name string, data []byte) error {
	_, err := WriteFile(name, data, 0o600)

	return err
}

// Remove implements Disk.
func (Private) Remove(name string) error { return Remove(name) }

// Probe fails if so many bytes could not be written in a directory now.
func Probe(disk Disk, dir string, size int) error {
	probe := filepath.Join(dir, ".probe")
	if err := disk.Write(probe, make([]byte, size+1)); err != nil {
		return fmt.Errorf("%s cannot be written: %w", dir, cmp.Or(errors.Unwrap(err), err))
	}

	return disk.Remove(probe)
}
