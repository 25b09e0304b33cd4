// Package flock locks directories between processes. The kernel drops a lock
// with the last descriptor for it, so a crash leaves none behind.
package flock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// ErrHeld reports that someone else has the lock.
var ErrHeld = errors.New("held by another process")

// Try locks dir or returns ErrHeld. Closing the file releases the lock.
func Try(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := lock(file); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}

// Wait locks dir as soon as it is free. It polls because a blocking flock
// cannot be cancelled.
func Wait(ctx context.Context, dir string) (*os.File, error) {
	for {
		file, err := Try(dir)
		if !errors.Is(err, ErrHeld) {
			return file, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("lock %s: %w", dir, context.Cause(ctx))
		case <-time.After(20 * time.Millisecond):
		}
	}
}
