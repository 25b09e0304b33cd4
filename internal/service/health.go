package service

import (
	"context"
	"fmt"
	"time"

	"github.com/siderolabs/gen/channel"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
)

// healthInterval is how often a healthy kubelet is probed, and its files are checked.
const healthInterval = 5 * time.Second

// These are longer on a slow host, and the last two also for a kubelet that waits for a CPU or for I/O.
const (
	// A kubelet is unhealthy while its answer takes longer than this. A later answer still counts.
	answerTimeout = 2 * time.Second
	// A kubelet is restarted after failing its probe for this long. A new one may be slow to start.
	livenessTimeout = 20 * time.Second
	startupTimeout  = 2 * time.Minute
)

// healthProber tracks the health of one kubelet process.
type healthProber struct {
	healthy, everHealthy bool
	// since is when the kubelet was last healthy, or else first seen. restartAt runs from then.
	since     time.Time
	restartAt clock.Deadline
	nextProbe time.Time
	lastErr   error

	// answer is set while a probe is under way.
	answer   chan error
	answerBy clock.Deadline
}

func newHealthProber() healthProber {
	return healthProber{since: time.Now(), restartAt: clock.NewDeadline(time.Now(), startupTimeout)}
}

// probe probes the kubelet if that is due, and returns when to call it again. It blocks for at most
// answerTimeout, and leaves a slower answer to a later call. A kubelet with no health address counts as healthy.
func (h *healthProber) probe(ctx context.Context, probes Probes, address string, slowdown clock.Slowdown) time.Duration {
	if delay := time.Until(h.nextProbe); delay > 0 {
		return delay
	}

	// The interval is short just after a start, so that the Service shows health without delay.
	interval := min(max(time.Since(h.since)/10, 20*time.Millisecond), time.Second)

	switch answered, err := h.ask(ctx, probes, address); {
	case answered && err == nil:
		*h = healthProber{healthy: true, everHealthy: true, since: time.Now(), restartAt: clock.NewDeadline(time.Now(), livenessTimeout)}
		interval = healthInterval
	case answered:
		h.healthy, h.lastErr, h.answer = false, err, nil
	case h.answerBy.Passed(time.Now(), slowdown):
		h.healthy, h.lastErr = false, fmt.Errorf("%s gave no answer in %s", address, answerTimeout)
	}

	h.nextProbe = time.Now().Add(interval)

	return interval
}

// ask starts a probe unless one is under way, and returns its result if there is one.
func (h *healthProber) ask(ctx context.Context, probes Probes, address string) (answered bool, _ error) {
	if address == "" {
		return true, nil
	} else if h.answer != nil {
		err, state := channel.TryRecv(h.answer)

		return state == channel.StateRecv, err
	}

	answer := make(chan error, 1)
	h.answer, h.answerBy = answer, clock.NewDeadline(time.Now(), answerTimeout)

	// The probe needs no timeout: a kubelet that never answers is stopped, which closes the connection.
	go func() { answer <- probes.Health(ctx, address) }()

	select {
	case err := <-answer:
		return true, err
	case <-time.After(answerTimeout):
		return false, nil
	}
}

// timedOut returns an error once the kubelet has been unhealthy for too long.
func (h *healthProber) timedOut(slowdown clock.Slowdown) error {
	// The deadline runs while an answer is awaited too, so that each second is counted at its own slowdown.
	if h.healthy && h.answer == nil || !h.restartAt.Passed(time.Now(), slowdown) || h.healthy {
		return nil
	}

	return reason.With(reason.KubeletUnhealthy, fmt.Errorf("it was unhealthy for %s: %w", time.Since(h.since).Truncate(10*time.Second), h.lastErr))
}
