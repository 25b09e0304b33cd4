package apply

import (
	"context"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// job is the work of one request. It runs on the loop's goroutine. Every job that is received
// runs; if ctx has ended by then, it must not change the config.
type job func(context.Context)

// queue hands jobs to the loop's goroutine. Only submit may be called from other goroutines.
type queue struct {
	jobs chan job
	// next has been received, and is served before any other job.
	next job
}

// submit returns when the loop has received the job.
func (q *queue) submit(ctx context.Context, j job) error {
	select {
	case q.jobs <- j:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// wait waits for a job, and returns true only if the timer fires first. A nil timer never fires.
func (q *queue) wait(ctx context.Context, timer <-chan time.Time) (fired bool) {
	defer clock.Untimed(ctx)()

	return q.receive(ctx, timer)
}

// receive is wait with the step timer running.
func (q *queue) receive(ctx context.Context, timer <-chan time.Time) (fired bool) {
	if q.next == nil {
		select {
		case q.next = <-q.jobs:
		case <-ctx.Done():
		case <-timer:
			return true
		}
	}

	return false
}

// run calls work. If that is interruptible, it is cancelled when a job arrives, because the job may
// fix whatever the work is waiting for.
func (q *queue) run(ctx context.Context, interruptible bool, work func(context.Context) error) error {
	if !interruptible {
		return work(ctx)
	}

	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)

	go func() {
		defer cancel()

		result <- work(ctx)
	}()

	q.receive(ctx, nil)
	cancel()

	return <-result
}
