package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

// startTimeout bounds each wait of a start, so that a caller with no deadline
// still gets an error and a log.
const startTimeout = 2 * time.Minute

// poll calls check until it returns nil. Once ctx ends it returns why, with
// the last thing that check said.
func poll(ctx context.Context, check func(context.Context) error) error {
	var last error
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 50*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last: %w", context.Cause(ctx), last)
		case <-time.After(delay):
		}
	}
}

// withLog adds the end of a log file to err, since the file goes with the sandbox.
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
