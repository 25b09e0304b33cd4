package kubeletlog

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
)

// Query selects lines.
type Query struct {
	// Tail limits the lines that are already there to the last so many; negative means all.
	Tail int
	// Since drops the lines before that time, unless it is zero.
	Since time.Time
	// Follow goes on with new lines, through restarts and rotations, until the context ends.
	Follow      bool
	ShowSecrets bool
}

// maxLine is where a line is cut, so that any line fits in a message.
const maxLine = 64 << 10

// Read calls emit with each line selected, oldest first, as the kubelet wrote it but for secrets.
func (f File) Read(ctx context.Context, query Query, emit func(line string) error) error {
	if unmasked := emit; !query.ShowSecrets {
		emit = func(line string) error { return unmasked(mask(line)) }
	}

	existing := emit

	// The lines are counted first: keeping a long tail would cost each reader the whole log in memory.
	if query.Tail >= 0 {
		var total, passed int

		if _, err := f.scanAll(query.Since, func(string) error { total++; return nil }); err != nil {
			return err
		}

		existing = func(line string) error {
			if passed++; passed <= total-query.Tail || passed > total && !query.Follow {
				return nil
			}

			return emit(line)
		}
	}

	rotated, _ := os.Stat(f.older())

	offset, err := f.scanAll(query.Since, existing)
	if err != nil || !query.Follow {
		return err
	}

	return f.follow(ctx, offset, rotated, emit)
}

// scanAll returns the offset that it has reached in the newer part.
func (f File) scanAll(start time.Time, emit func(string) error) (int64, error) {
	emit = since(start, emit)
	if _, err := scan(f.older(), 0, emit); err != nil {
		return 0, err
	}

	return scan(string(f), 0, emit)
}

func (f File) follow(ctx context.Context, offset int64, rotated fs.FileInfo, emit func(string) error) error {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()

	for stale := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}

		var err error

		older, _ := os.Stat(f.older())

		switch shrunk := f.Size() < offset; {
		case older != nil && (rotated == nil || !os.SameFile(older, rotated) || !older.ModTime().Equal(rotated.ModTime())):
			_, err = scan(f.older(), offset, emit) // the lines not yet seen have moved there
			rotated, offset, stale = older, 0, false
		case shrunk && !stale:
			stale = true // the older part is about to appear
		case shrunk:
			offset, stale = 0, false
		default:
			offset, err = scan(string(f), offset, emit)
		}

		if err != nil {
			return err
		}
	}
}

// since passes lines on from the first one that is recent enough.
func since(start time.Time, emit func(string) error) func(string) error {
	reached := start.IsZero()

	return func(line string) error {
		if reached = reached || !Parse(line, time.Now()).Time.Before(start); reached {
			return emit(line)
		}

		return nil
	}
}

// scan emits the whole lines after an offset, and returns the offset after them.
func scan(name string, offset int64, emit func(string) error) (int64, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return offset, nil
	} else if err != nil {
		return offset, err
	}

	defer func() { _ = file.Close() }()

	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return offset, err
	}

	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return offset, nil
		} else if err != nil {
			return offset, err
		}

		offset += int64(len(line))

		if err := emit(strings.ToValidUTF8(line[:min(len(line)-1, maxLine)], "\ufffd")); err != nil {
			return offset, err
		}
	}
}
