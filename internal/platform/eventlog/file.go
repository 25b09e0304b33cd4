package eventlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

const (
	// maxSize bounds the file. When it is reached, the file is rewritten at half that size.
	maxSize = 1 << 20
	// reserved is how much disk space is allocated ahead, so that events are still written on a full disk.
	reserved = 64 << 10
	// maxLine is above the length of any event.
	maxLine = 32 << 10
)

// File is the path of the timeline. It can be read while the daemon is down.
type File string

// In returns the File of a state directory.
func In(stateDir string) File { return File(filepath.Join(stateDir, "events.jsonl")) }

// Read calls emit with each stored event, oldest first, from the first one at or after since.
func (f File) Read(since time.Time, emit func(Event) error) error { return f.scan(from(since, emit)) }

// from drops events only until the first one at or after since. Later ones may have earlier times, if the clock was set back.
func from(since time.Time, emit func(Event) error) func(Event) error {
	reached := since.IsZero()

	return func(e Event) error {
		if reached = reached || !e.Time.Before(since); !reached {
			return nil
		}

		return emit(e)
	}
}

// scan skips the lines that are not events: a torn write, or damage.
func (f File) scan(emit func(Event) error) error {
	file, err := os.Open(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	var previous uint64

	for reader := bufio.NewReaderSize(file, maxLine); ; {
		line, err := reader.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}

		// A write that failed at its last byte is repeated, so the same event may be there twice.
		var e Event
		if json.Unmarshal(line, &e) != nil || e.Reason == "" || e.Sequence == previous {
			continue
		}

		previous = e.Sequence

		if err := emit(e); err != nil {
			return err
		}
	}
}

// append returns how many of the events it has written.
func (f File) append(events []Event) (written int, _ error) {
	if err := f.makeRoom(events); err != nil {
		return 0, err
	}

	file, err := os.OpenFile(string(f), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}

	end, err := endLine(file)
	reserve(file, end, reserved)

	for err == nil && written < len(events) {
		if _, err = file.Write(events[written].line()); err == nil {
			written++
		}
	}

	return written, errors.Join(err, file.Sync(), file.Close())
}

// endLine ends a torn last line, which would otherwise spoil the next event. It returns the file's size before that.
func endLine(file *os.File) (int64, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size == 0 {
		return size, err
	}

	last := make([]byte, 1)
	if _, err = file.ReadAt(last, size-1); err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}

	return size, err
}

// makeRoom rewrites the file if the events would take it past maxSize.
func (f File) makeRoom(events []Event) error {
	if info, _ := os.Stat(string(f)); info == nil || info.Size()+int64(len(lines(events))) < maxSize {
		return nil
	}

	var stored []Event
	if err := f.scan(func(e Event) error { stored = append(stored, e); return nil }); err != nil {
		return err
	}

	return fsutil.Copy(string(f), bytes.NewReader(lines(trim(stored, maxSize/2))), 0o600)
}

func lines(events []Event) (data []byte) {
	for _, e := range events {
		data = append(data, e.line()...)
	}

	return data
}
