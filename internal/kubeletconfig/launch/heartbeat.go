package launch

import (
	"time"

	"github.com/keelson-project/keelson/internal/base/heartbeat"
)

// HeartbeatFaults returns the settings that make the kubelet renew its Lease or its status too rarely for a
// control plane with default settings, or without pause.
func (l *Launch) HeartbeatFaults() []heartbeat.Fault {
	return heartbeat.Periods{
		LeaseDuration: time.Duration(l.Settings.NodeLeaseDurationSeconds) * time.Second,
		StatusUpdate:  l.Settings.NodeStatusUpdateFrequency.Duration,
		StatusReport:  l.Settings.NodeStatusReportFrequency.Duration,
	}.Faults()
}
