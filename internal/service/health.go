package service

import (
	"context"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
)

const (
	// healthInterval is how often a healthy kubelet is probed, and its files are checked.
	healthInterval = 5 * time.Second
	// A kubelet is restarted after failing its probe for this long. A busy node can stall one for a
	// while, and a new one may be slow to start.
	livenessTimeout = 20 * time.Second
	startupTimeout  = 2 * time.Minute
)

// healthProber tracks the health of one kubelet process.
type healthProber struct {
	probes Probes

	healthy, everHealthy bool
	// since is when the kubelet was last healthy, or else first seen.
	since     time.Time
	nextProbe time.Time
	lastErr   error
}

// probe probes the kubelet if that is due, and returns the time until the next probe.
// A kubelet with no health address counts as healthy.
func (h *healthProber) probe(ctx context.Context, address string) time.Duration {
	if delay := time.Until(h.nextProbe); delay > 0 {
		return delay
	}

	h.lastErr = nil
	if address != "" {
		h.lastErr = h.probes.Health(ctx, address)
	}

	// The interval is short just after a start, so that the Service shows health without delay.
	interval := min(max(time.Since(h.since)/10, 20*time.Millisecond), time.Second)

	h.healthy = h.lastErr == nil
	if h.healthy {
		h.everHealthy, h.since, interval = true, time.Now(), healthInterval
	}

	h.nextProbe = time.Now().Add(interval)

	return interval
}

// timedOut returns an error once the kubelet has been unhealthy for too long.
func (h *healthProber) timedOut() error {
	timeout := startupTimeout
	if h.everHealthy {
		timeout = livenessTimeout
	}

	if h.healthy || time.Since(h.since) < timeout {
		return nil
	}

	return reason.With(reason.KubeletUnhealthy, fmt.Errorf("it was unhealthy for %s: %w", timeout, h.lastErr))
}
