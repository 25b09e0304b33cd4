package service

import (
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
)

const (
	initialBackoff = 100 * time.Millisecond
	maxBackoff     = 30 * time.Second
	// stableAfter is how long a kubelet has to run for the backoff to reset.
	stableAfter = 30 * time.Second
)

// restartBackoff doubles the delay before a restart with each consecutive failure.
type restartBackoff struct {
	failures    int
	retryAt     time.Time
	lastFailure string
	lastCode    reason.Code
}

// record keeps only the text and the code of cause: a failure must not be published as a wait, even if a wait caused it.
func (b *restartBackoff) record(cause error) {
	delay := min(initialBackoff<<min(b.failures, 16), maxBackoff)
	*b = restartBackoff{b.failures + 1, time.Now().Add(delay), cause.Error(), reason.Of(cause)}
}

func (b *restartBackoff) err() error {
	if b.failures > 1 {
		return reason.With(b.lastCode, fmt.Errorf("the kubelet has failed %d times in a row: %s", b.failures, b.lastFailure))
	}

	return reason.With(b.lastCode, fmt.Errorf("the kubelet failed: %s", b.lastFailure))
}
