//go:build linux

// Package journal copies the kubelet's log to systemd's journal, and has it rotated while no daemon runs.
//
// The kubelet writes only to its file. The daemon follows that file, masks the secrets that only it knows,
// and writes the lines to a FIFO. A transient unit (unit.go, relay.sh) passes them on, so that journald
// counts them against that unit and not against the daemon's. When the FIFO closes, the unit rotates the log.
package journal

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
)

// Forwarder copies the log of one state directory.
type Forwarder struct {
	stateDir string
	cursor   *kubeletlog.Cursor
	redact   func(string) string
	logger   *zap.Logger
	// priority is that of the last line.
	priority int
}

// New finds the first line to copy, so call it before a kubelet can start.
func New(stateDir string, redact func(string) string, logger *zap.Logger) *Forwarder {
	f := &Forwarder{stateDir: stateDir, redact: redact, logger: logger, priority: priorityInfo}

	_ = fsutil.MkdirAll(f.logDir(), 0o700) // the supervisor reports a log that cannot be written
	f.cursor = kubeletlog.In(stateDir).Cursor()

	return f
}

func (f *Forwarder) logDir() string { return filepath.Dir(string(kubeletlog.In(f.stateDir))) }

// Run starts the unit, and then copies lines until ctx ends. It logs its errors, and retries.
func (f *Forwarder) Run(ctx context.Context) {
	for delay := time.Second; ; delay = min(2*delay, 10*time.Minute) {
		err := f.run(ctx)
		if ctx.Err() == nil {
			f.logger.Warn("the kubelet's log does not reach the journal; `keelson logs` still shows it", zap.Error(err))
		}

		if !clock.Sleep(ctx, delay) {
			return
		}
	}
}

func (f *Forwarder) run(ctx context.Context) error {
	fifo, err := openFIFO(fifoPath)
	if err != nil {
		return err
	}
	defer func() { _ = fifo.Close() }()

	if err := startUnit(ctx, f.stateDir); err != nil {
		return err
	}

	return f.follow(ctx, fifo)
}

// follow always returns an error.
func (f *Forwarder) follow(ctx context.Context, fifo *os.File) error {
	// Only inotify's limits make this fail, and then the log is polled.
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	changes, events := os.NewFile(uintptr(fd), "inotify"), make([]byte, 4<<10)

	defer func() { _ = changes.Close() }()

	// The batch in progress gets time to finish, or the next daemon would repeat it.
	defer context.AfterFunc(ctx, func() {
		_, _ = fifo.SetWriteDeadline(time.Now().Add(2*time.Second)), changes.SetReadDeadline(time.Now())
	})()

	for {
		// The watch is added each time, because the directory may have been replaced.
		_, unwatched := unix.InotifyAddWatch(fd, f.logDir(), unix.IN_MODIFY)

		if err := f.cursor.Drain(func(lines []string) error {
			err := ctx.Err()
			if err == nil {
				_, err = fifo.Write(f.format(lines))
			}

			return err
		}); err != nil {
			return err
		}

		pause := 2 * time.Second
		if unwatched == nil {
			_, _ = changes.Read(events)
			pause = 100 * time.Millisecond // lines come in bursts
		}

		if !clock.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// format puts each line's priority before it, as sd-daemon(3) describes.
func (f *Forwarder) format(lines []string) (text []byte) {
	// journald makes several entries of a line that is longer than 48 KiB, or has a NUL.
	const maxLength = 40 << 10

	for _, line := range lines {
		f.priority = priorityOf(line, f.priority)
		line = strings.ReplaceAll(f.redact(line), "\x00", "")
		text = fmt.Appendf(text, "<%d>%s\n", f.priority, strings.ToValidUTF8(line[:min(len(line), maxLength)], ""))
	}

	return text
}

// The priorities of syslog(3).
const (
	priorityCritical = 2
	priorityError    = 3
	priorityWarning  = 4
	priorityInfo     = 6
)

// priorityOf follows klog's severity. The JSON format has only errors and information.
func priorityOf(line string, previous int) int {
	switch entry := logformat.Parse(line, time.Now()); {
	case strings.HasPrefix(line, "panic: "), strings.HasPrefix(line, "fatal error: "), entry.IsError && line[0] == 'F':
		return priorityCritical
	case entry.IsError:
		return priorityError
	case line == kubeletlog.Gap, !entry.Time.IsZero() && line[0] == 'W':
		return priorityWarning
	case entry.Time.IsZero(): // it continues a value or a stack trace
		return previous
	default:
		return priorityInfo
	}
}
