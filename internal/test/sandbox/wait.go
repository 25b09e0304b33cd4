package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

// startTimeout limits each wait while something starts, so that a caller with
// no deadline still gets an error and a log.
const startTimeout = 2 * time.Minute

// Poll calls check until it returns nil, with a delay that doubles up to
// maxDelay. If ctx ends first, the error wraps its cause and check's last error.
func Poll(ctx context.Context, maxDelay time.Duration, check func() error) error {
	var last error
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, maxDelay) {
		err := check()
		if err == nil {
			return nil
		}
		// A check that ctx has interrupted says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last error: %w", context.Cause(ctx), last)
		case <-time.After(delay):
		}
	}
}

func poll(ctx context.Context, check func(context.Context) error) error {
	return Poll(ctx, 50*time.Millisecond, func() error { return check(ctx) })
}

// withLog adds the end of a log file to err, because the file is removed with the sandbox.
func withLog(err error, path string) error {
	data, _ := os.ReadFile(path) // a missing log has nothing to add
	text := strings.TrimSpace(string(data))
	if text == "" {
		return err
	}
	const keep = 20
	lines := strings.Split(text, "\n")
	return fmt.Errorf("%w\nend of %s:\n%s", err, path, strings.Join(lines[max(0, len(lines)-keep):], "\n"))
}
