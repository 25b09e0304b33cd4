package launch

import (
	"time"

	"github.com/keelson-project/keelson/internal/base/heartbeat"
)

// HeartbeatFault returns the setting that makes the kubelet renew its Lease or its status too rarely for a
// control plane with default settings, or without pause. The message is empty if there is none.
func (l *Launch) HeartbeatFault() (path []string, message string) {
	faults := heartbeat.Periods{
		LeaseDuration: time.Duration(l.Settings.NodeLeaseDurationSeconds) * time.Second,
		StatusUpdate:  l.Settings.NodeStatusUpdateFrequency.Duration,
		StatusReport:  l.Settings.NodeStatusReportFrequency.Duration,
	}.Faults()

	if !l.Registers() || len(faults) == 0 {
		return nil, ""
	}

	flags := map[string]string{"nodeStatusUpdateFrequency": "node-status-update-frequency"}

	return l.Key(flags[faults[0].Field], faults[0].Field), faults[0].Message
}
