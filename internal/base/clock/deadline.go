package clock

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// MaxSlowdown bounds every timeout, so that a host that is slow and also broken is still noticed.
const MaxSlowdown = 30

// Slowdown says how many times longer than usual the host needs for its work now. A call may block while
// it measures. The nil Slowdown is that of a fast host.
type Slowdown func() int

// Factor is between 1 and MaxSlowdown.
func (s Slowdown) Factor() time.Duration {
	if s == nil {
		return 1
	}

	return time.Duration(min(max(s(), 1), MaxSlowdown))
}

// Exceeds reports whether an age is over a limit at the host's present speed. It is for work that
// was not watched from its start. It measures only if the answer depends on that.
func (s Slowdown) Exceeds(age, limit time.Duration) bool {
	return age >= limit && (age/MaxSlowdown >= limit || age/s.Factor() >= limit)
}

type slowdownKey struct{}

// WithSlowdown makes the timeouts under ctx follow s.
func WithSlowdown(ctx context.Context, s Slowdown) context.Context {
	return context.WithValue(ctx, slowdownKey{}, s)
}

// SlowdownOf returns nil if ctx has none.
func SlowdownOf(ctx context.Context) Slowdown {
	s, _ := ctx.Value(slowdownKey{}).(Slowdown)

	return s
}

// Deadline is a timeout that runs slowly while the host does: at a slowdown of 10, a second counts as
// a tenth. It asks for the slowdown once a second, so a wait that ends sooner costs no measurement.
type Deadline struct {
	left time.Duration
	// The time until counted has been taken from left. The next count is at due.
	counted, due time.Time
}

const countInterval = time.Second

// NewDeadline returns the deadline that a fast host reaches at start plus timeout.
func NewDeadline(start time.Time, timeout time.Duration) Deadline {
	return Deadline{timeout, start, start.Add(min(timeout, countInterval))}
}

// Due is when to call Passed again.
func (d *Deadline) Due() time.Time { return d.due }

// Passed reports whether the timeout has been used up by now.
func (d *Deadline) Passed(now time.Time, s Slowdown) bool {
	if d.left > 0 && !now.Before(d.due) {
		factor := s.Factor()
		d.left -= now.Sub(d.counted) / factor
		d.counted, d.due = now, now.Add(min(min(d.left, countInterval)*factor, countInterval))
	}

	return d.left <= 0
}

// WithTimeout is context.WithTimeout with a Deadline. Use it for every wait whose length depends on this host's speed.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	slowdown := SlowdownOf(ctx)
	if slowdown == nil {
		return context.WithTimeout(ctx, timeout)
	}

	deadline := NewDeadline(time.Now(), timeout)
	limited, cancel := context.WithCancelCause(ctx)

	go func() {
		for limited.Err() == nil && Sleep(limited, time.Until(deadline.Due())) {
			if deadline.Passed(time.Now(), slowdown) {
				cancel(context.DeadlineExceeded)
			}
		}
	}()

	return timeoutContext{ctx, limited}, func() { cancel(nil) }
}

// timeoutContext ends with DeadlineExceeded, which a cancelled context cannot. Its values come
// straight from the parent, so that derived contexts take their error from Err too.
type timeoutContext struct {
	context.Context

	limited context.Context
}

func (c timeoutContext) Done() <-chan struct{} { return c.limited.Done() }

func (c timeoutContext) Err() error {
	err := c.limited.Err()
	if err != nil && errors.Is(context.Cause(c.limited), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}

	return err
}

// Timeoutf returns an error that matches context.DeadlineExceeded, and has only the given text.
func Timeoutf(format string, args ...any) error { return timeoutError(fmt.Sprintf(format, args...)) }

type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (timeoutError) Unwrap() error   { return context.DeadlineExceeded }
