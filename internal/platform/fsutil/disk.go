package fsutil

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
)

// Disk writes and removes files. Tests replace it to inject a failure or a crash at any write.
type Disk interface {
	Write(name string, data []byte) error
	Remove(name string) error
}

// Private is the real Disk. It writes files with mode 0600.
type Private struct{}

// Write implements Disk.
func (Private) Write(name string, data []byte) error {
	_, err := WriteFile(name, data, 0o600)

	return err
}

// Remove implements Disk.
func (Private) Remove(name string) error { return Remove(name) }

// Probe checks that size bytes can be written to a directory.
func Probe(disk Disk, dir string, size int) error {
	probe := filepath.Join(dir, ".probe")
	if err := disk.Write(probe, make([]byte, size+1)); err != nil {
		return fmt.Errorf("%s cannot be written: %w", dir, cmp.Or(errors.Unwrap(err), err))
	}

	return disk.Remove(probe)
}
