// Package heartbeat decides whether a kubelet's Lease and status updates suit a control plane with default settings.
package heartbeat

import (
	"fmt"
	"time"
)

const (
	// gracePeriod is the default node-monitor-grace-period before Kubernetes 1.32, which raised it to 50 s.
	gracePeriod = 40 * time.Second
	// shortestPeriod and longestStatusPeriod are Keelson's own limits. The kubelet has none.
	shortestPeriod      = time.Second
	longestStatusPeriod = 5 * time.Minute
)

// Periods holds the effective values of nodeLeaseDurationSeconds, nodeStatusUpdateFrequency and nodeStatusReportFrequency.
type Periods struct{ LeaseDuration, StatusUpdate, StatusReport time.Duration }

// Fault is a KubeletConfiguration field that harms the node's heartbeats, with a remedy.
type Fault struct{ Field, Message, Hint string }

// Faults returns at most one fault for each field, the status first.
func (p Periods) Faults() []Fault {
	const (
		status, statusHint = "nodeStatusUpdateFrequency", "use 1s to 5m, or remove it for the default of 10s"
		lease, leaseHint   = "nodeLeaseDurationSeconds", "use 4 to 150, or remove it for the default of 40"
	)

	var faults []Fault

	add := func(field, hint, format string, period time.Duration) {
		faults = append(faults, Fault{field, fmt.Sprintf(format, period), hint})
	}

	switch {
	case p.StatusUpdate < shortestPeriod:
		add(status, statusHint, "a period of %s makes the kubelet update the Node's status almost without pause", p.StatusUpdate)
	case p.StatusUpdate > longestStatusPeriod:
		add(status, statusHint, "the kubelet checks the Node's status only every %s, so the cluster learns of problems too late", p.StatusUpdate)
	}

	// The control plane accepts either the Lease or a status report as a heartbeat.
	switch renewal := p.LeaseDuration / 4; {
	case renewal < shortestPeriod:
		add(lease, leaseHint, "the kubelet renews its Lease every %s, which loads the API server", renewal)
	case missesGracePeriod(renewal) && missesGracePeriod(p.reportPeriod()):
		add(lease, leaseHint, "the kubelet renews its Lease only every %s, and by default the control plane marks a node unreachable "+
			"after 40s (50s from Kubernetes 1.32)", renewal)
	}

	return faults
}

// reportPeriod is the time between two reports of an unchanged status. The kubelet reports only when it checks the status.
func (p Periods) reportPeriod() time.Duration {
	if p.StatusUpdate <= 0 || p.StatusReport <= p.StatusUpdate {
		return max(p.StatusUpdate, p.StatusReport)
	}

	return ((p.StatusReport-1)/p.StatusUpdate + 1) * p.StatusUpdate
}

// missesGracePeriod allows for the jitter of up to 4% that the kubelet adds to both periods.
func missesGracePeriod(period time.Duration) bool {
	return period.Seconds()*1.04 >= gracePeriod.Seconds()
}
