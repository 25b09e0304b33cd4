// Package kubeletlog keeps and reads the file that the kubelet writes its output to.
package kubeletlog

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// MaxSize is the size at which the log is rotated. One older part is kept.
const MaxSize = 16 << 20

// File is the log's path.
type File string

// In returns the log of the agent with this state directory.
func In(stateDir string) File { return File(filepath.Join(stateDir, "logs", "kubelet.log")) }

func (f File) older() string { return string(f) + ".1" }

// Open opens the log for a kubelet to append to, creating it if need be. A kubelet with no log is
// better than none, so where that fails it opens the null device.
func (f File) Open() (*os.File, error) {
	if fsutil.MkdirAll(filepath.Dir(string(f)), 0o700) == nil {
		if file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			return file, nil
		}
	}

	return os.OpenFile(os.DevNull, os.O_WRONLY, 0)
}

// Check fails if the log has been removed, or cannot be written.
func (f File) Check() error {
	file, err := os.OpenFile(string(f), os.O_WRONLY, 0)
	if err != nil {
		return err
	}

	return file.Close()
}

// Size returns the log's size, or 0.
func (f File) Size() int64 {
	info, err := os.Stat(string(f))
	if err != nil {
		return 0
	}

	return info.Size()
}

// Rotate keeps the log near MaxSize. The kubelet cannot be told to reopen it, so it is copied and
// cut; a line written between the end of the copy and the cut is lost. On a full disk it is only cut.
func (f File) Rotate() error {
	size := f.Size()
	if size < MaxSize {
		return nil
	}

	file, err := os.OpenFile(string(f), os.O_RDWR, 0)
	if err != nil {
		return err
	}

	defer func() { _ = file.Close() }()

	if _, err := file.Seek(max(size-2*MaxSize, 0), io.SeekStart); err != nil {
		return err
	}

	// Nothing is synced before the cut, to keep that gap short.
	older, err := os.OpenFile(f.older()+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return errors.Join(err, file.Truncate(0))
	}

	_, err = io.Copy(older, file)

	return errors.Join(err, file.Truncate(0), older.Close(), os.Rename(older.Name(), f.older()))
}

// Recent returns the entries after an offset, or the last few hundred of them if there are more. Secrets are masked.
func (f File) Recent(offset int64) []Entry {
	const window = 256 << 10

	file, err := os.Open(string(f))
	if err != nil {
		return nil
	}

	defer func() { _ = file.Close() }()

	size := f.Size()
	if offset > size {
		offset = 0 // it has been rotated
	}

	text, _ := io.ReadAll(io.NewSectionReader(file, max(offset, size-window), window))

	var entries []Entry
	for line := range strings.Lines(string(text)) {
		entries = append(entries, Parse(mask(strings.TrimRight(line, "\n")), time.Now()))
	}

	return entries
}
