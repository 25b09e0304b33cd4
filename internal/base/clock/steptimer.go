package clock

import (
	"context"
	"sync"
	"time"
)

// StepTimer measures how long a loop has worked without waiting for anything, so that a watchdog can tell
// a blocked loop from one that waits. The zero value has not been started.
type StepTimer struct {
	mutex sync.Mutex
	since time.Time
	waits int
}

type stepTimerKey struct{}

// Start starts the timer, and returns the context through which Untimed finds it.
func (t *StepTimer) Start(ctx context.Context) context.Context {
	t.addWaits(0)

	return context.WithValue(ctx, stepTimerKey{}, t)
}

// Elapsed returns the time since the last wait ended, or 0 during a wait.
func (t *StepTimer) Elapsed() time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()

	if t.waits > 0 || t.since.IsZero() {
		return 0
	}

	return time.Since(t.since)
}

func (t *StepTimer) addWaits(delta int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()

	t.waits, t.since = t.waits+delta, time.Now()
}

// Untimed stops the StepTimer of ctx, if it has one, until end is called. Use it around every wait that
// may rightly take minutes. Nothing notices if such a wait hangs, so it needs a timeout of its own.
func Untimed(ctx context.Context) (end func()) {
	t, ok := ctx.Value(stepTimerKey{}).(*StepTimer)
	if !ok {
		return func() {}
	}

	t.addWaits(1)

	return func() { t.addWaits(-1) }
}
