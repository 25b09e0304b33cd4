//go:build linux

package container

import (
	"time"

	"github.com/keelson-project/keelson/pkg/reconcile"
)

const (
	pullWait  = 2 * time.Second
	pullRetry = 5 * time.Second
)

// pullLimiter protects a registry from the supervisor, which calls Prepare several times a second
// and must not block. It runs one attempt at a time, waits at most pullWait for it, and returns the
// same failure for pullRetry before it tries again. It is not safe for concurrent use.
type pullLimiter struct {
	// inFlight is nil when no attempt is running or waiting to be collected.
	inFlight chan attempt
	last     attempt
}

type attempt struct {
	key     string
	err     error
	expires time.Time
}

func (l *pullLimiter) do(key string, try func() error) error {
	pending := reconcile.Waiting("containerd to have the kubelet's image ready; one that was removed is pulled again")

	if l.inFlight != nil {
		select {
		case l.last = <-l.inFlight:
		default:
			return pending
		}
	}

	// A success is returned only once, because the image may be removed at any time.
	if l.last.key != key || time.Now().After(l.last.expires) || l.last.err == nil && l.inFlight == nil {
		done := make(chan attempt, 1)
		l.inFlight = done

		go func() { done <- attempt{key, try(), time.Now().Add(pullRetry)} }()

		select {
		case l.last = <-done:
		case <-time.After(pullWait):
			return pending
		}
	}

	l.inFlight = nil

	return l.last.err
}
