package kubeletlog

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
)

// Query selects lines.
type Query struct {
	// Tail is how many of the last existing lines to return. Negative means all.
	Tail int
	// Since drops the lines before that time, unless it is zero.
	Since time.Time
	// Follow streams new lines, across restarts and rotations, until the context ends.
	Follow      bool
	ShowSecrets bool
}

// maxLine is the length at which a line is truncated, so that it fits in an API message.
const maxLine = 64 << 10

// Read calls emit with each selected line, oldest first. Lines are unchanged, except that secrets are masked.
func (f File) Read(ctx context.Context, query Query, emit func(line string) error) error {
	if unmasked := emit; !query.ShowSecrets {
		emit = func(line string) error { return unmasked(maskSecrets(line)) }
	}

	existing := emit

	// Count the lines first: buffering a long tail could hold the whole log in memory for each reader.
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

	rotated, _ := os.Stat(f.rotated())

	offset, err := f.scanAll(query.Since, existing)
	if err != nil || !query.Follow {
		return err
	}

	return f.follow(ctx, offset, rotated, emit)
}

// scanAll scans the rotated file and then the current one, and returns the offset reached in the latter.
// It drops lines until the first one at or after since.
func (f File) scanAll(since time.Time, emit func(string) error) (int64, error) {
	reached := since.IsZero()
	filtered := func(line string) error {
		reached = reached || !logformat.Parse(line, time.Now()).Time.Before(since)
		if !reached {
			return nil
		}

		return emit(line)
	}

	if _, err := scan(f.rotated(), 0, filtered); err != nil {
		return 0, err
	}

	return scan(string(f), 0, filtered)
}

func (f File) follow(ctx context.Context, offset int64, lastRotated fs.FileInfo, emit func(string) error) error {
	for rotating := false; clock.Sleep(ctx, 100*time.Millisecond); {
		var err error

		rotated, _ := os.Stat(f.rotated())

		switch shrunk := f.Size() < offset; {
		case rotated != nil && (lastRotated == nil || !os.SameFile(rotated, lastRotated) || !rotated.ModTime().Equal(lastRotated.ModTime())):
			_, err = scan(f.rotated(), offset, emit) // the unread lines have moved there
			lastRotated, offset, rotating = rotated, 0, false
		case shrunk && !rotating:
			rotating = true // wait one tick for the rotated file to appear
		case shrunk:
			offset, rotating = 0, false
		default:
			offset, err = scan(string(f), offset, emit)
		}

		if err != nil {
			return err
		}
	}

	return nil
}

// scan emits the complete lines after an offset, and returns the offset after them.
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

// The kubelet logs the static pod URL with its headers, and at high verbosity all its flags and
// settings. These patterns match both log formats.
var (
	secretField     = regexp.MustCompile(`(?i)((?:header|password)\\?"?[:=] ?)(?:\{[^}]*\}|map\[.*?\]\]|\\".*?\\"|"(?:[^"\\]|\\.)*"|[^\s",]+)`)
	secretParameter = regexp.MustCompile(`([?&][\w-]*(?i:token|secret|key|auth|sig|signature)=)[^\s"&\\]+`)
)

// maskSecrets hides the secrets in a line. A JSON line stays valid JSON.
func maskSecrets(line string) string {
	line = secretField.ReplaceAllStringFunc(line, func(field string) string {
		name := secretField.FindStringSubmatch(field)[1]
		if isJSONKey := strings.HasSuffix(name, `":`) && !strings.HasSuffix(name, `\":`); isJSONKey {
			return name + `"` + mask.Hidden + `"`
		}

		return name + mask.Hidden
	})

	// Parameters go first: an "@" in one would otherwise be read as the end of a password.
	return mask.Credentials(secretParameter.ReplaceAllString(line, "${1}"+mask.Hidden))
}
