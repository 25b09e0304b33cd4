// Package flock locks directories between processes. The kernel releases a lock
// when its last descriptor is closed, so a crash leaves no stale lock.
package flock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// ErrHeld reports that another process holds the lock.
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
func Wait(ctx context.Context, dir string) (file *os.File, err error) {
	err = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		if file, err = Try(dir); errors.Is(err, ErrHeld) {
			return false, nil
		}
		return true, err
	})
	return file, err
}
