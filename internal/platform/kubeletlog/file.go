// Package kubeletlog rotates and reads the kubelet's log file.
package kubeletlog

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// MaxSize is the size at which the log is rotated. One rotated file is kept.
const MaxSize = 16 << 20

// File is the log's path.
type File string

// In returns the log in a state directory.
func In(stateDir string) File { return File(filepath.Join(stateDir, "logs", "kubelet.log")) }

func (f File) rotated() string { return string(f) + ".1" }

// Open opens the log for appending, and creates it if needed. If that fails it opens the null
// device, so that the kubelet can still start.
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

// Rotate keeps the log near MaxSize. The kubelet cannot reopen its log, so the file is copied and
// truncated, and a line written between those two steps is lost. On a full disk it is only truncated.
func (f File) Rotate() error {
	if f.Size() < MaxSize {
		return nil
	}

	file, err := os.OpenFile(string(f), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	lock(file)

	// The script that rotates while no daemon runs may just have done so.
	size := f.Size()
	if size < MaxSize {
		return nil
	}

	if _, err := file.Seek(max(size-2*MaxSize, 0), io.SeekStart); err != nil {
		return err
	}

	// The copy is not synced, to keep the time until the truncation short.
	rotated, err := os.OpenFile(f.rotated()+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return errors.Join(err, file.Truncate(0))
	}

	_, err = io.Copy(rotated, file)

	return errors.Join(err, file.Truncate(0), rotated.Close(), os.Rename(rotated.Name(), f.rotated()))
}

// Recent returns the entries after an offset, with secrets masked. It reads at most the last 256 KiB.
func (f File) Recent(offset int64) []logformat.Entry {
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

	var entries []logformat.Entry
	for line := range strings.Lines(string(text)) {
		entries = append(entries, logformat.Parse(maskSecrets(strings.TrimRight(line, "\n")), time.Now()))
	}

	return entries
}
