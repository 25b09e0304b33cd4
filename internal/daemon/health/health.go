// Package health reduces the diagnosis of `keelson status` to one value to alert on, and reports it as
// the Node's condition, to the metrics and to the timeline. docs/monitoring.md describes it.
package health

import (
	"cmp"
	"slices"
	"time"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/daemon/diagnosis"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Health is the node's first root cause, or that it has none. The zero value is unknown.
type Health struct {
	Reason, Message string
	// Since is when the node became healthy, or stopped being so. A new cause does not change it.
	Since time.Time
}

const healthy = "Healthy"

// Healthy reports whether there is no cause.
func (h Health) Healthy() bool { return h.Reason == healthy }

// of skips a change that is in progress or waiting, unless that is the only explanation for a kubelet that does not work.
func of(facts diagnosis.Facts) Health {
	causes, _ := diagnosis.Diagnose(facts)

	first := slices.IndexFunc(causes, func(p *keelsonv1.Problem) bool {
		return p.GetSource() != apply.Name || p.GetState() != string(runtime.ControllerWaiting)
	})
	if first < 0 && facts.Kubelet.Healthy {
		return Health{Reason: healthy, Message: "Keelson finds no problem on this node"}
	}

	cause := causes[max(first, 0)] // an unhealthy kubelet always has one
	health := Health{Reason: cause.GetReason(), Message: cause.GetMessage()}

	if cause.GetFix() != "" {
		health.Message += "; fix: " + cause.GetFix()
	}

	return health
}

const (
	// failureThreshold is how long a cause must last. It is longer than a restart of the kubelet.
	failureThreshold = 15 * time.Second
	// recoveryThreshold is how long the node must be healthy without a break. It is longer than a crashing kubelet passes its probe.
	recoveryThreshold = 5 * time.Second
)

// debouncer turns a series of observations into a health that does not flap.
type debouncer struct {
	reported Health

	last Health
	// lastAt is the time of the last observation, and lastSince that of the first in a row with its reason.
	lastAt, lastSince time.Time
	// unhealthySince is the time of the first cause after the node was last reported healthy.
	unhealthySince time.Time
	// pending is how long each unreported cause has lasted. Gaps do not reset it, so a crash loop adds up.
	pending map[string]time.Duration
}

// observe returns true if the reported reason has changed.
func (d *debouncer) observe(current Health, now time.Time, slowdown clock.Slowdown) (changed bool) {
	if d.pending == nil {
		d.pending = map[string]time.Duration{}
	} else if !d.settled() {
		d.pending[d.last.Reason] += now.Sub(d.lastAt)
	}

	if current.Reason != d.last.Reason {
		d.lastSince = now
	}

	d.last, d.lastAt, changed = current, now, current.Reason != d.reported.Reason

	if current.Healthy() {
		if now.Sub(d.lastSince) < recoveryThreshold {
			return false
		}

		current.Since, d.unhealthySince = d.lastSince, time.Time{}
	} else {
		d.unhealthySince = cmp.Or(d.unhealthySince, now)
		if changed && !slowdown.Exceeds(d.pending[current.Reason], failureThreshold) {
			return false
		}

		current.Since = d.unhealthySince
	}

	if !changed {
		current.Since = d.reported.Since
	}

	d.reported = current
	clear(d.pending)

	return changed
}

// settled reports whether the last observation confirms the reported health, and nothing is pending.
func (d *debouncer) settled() bool { return d.last.Reason == d.reported.Reason && len(d.pending) == 0 }
