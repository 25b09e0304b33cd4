package launch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/resources/k8s"
)

func TestHeartbeatFaults(t *testing.T) {
	const lease, status = "nodeLeaseDurationSeconds", "nodeStatusUpdateFrequency"

	fields := func(config k8s.Document, args ...string) (fields string) {
		for _, fault := range launchOf(t, config, args...).HeartbeatFaults() {
			fields += fault.Field
		}

		return fields
	}

	for config, want := range map[k8s.Document]string{
		`{}`: "",
		`{"nodeLeaseDurationSeconds":0,"nodeStatusUpdateFrequency":"0s"}`: "",
		`{"nodeLeaseDurationSeconds":3}`:                                  lease,
		`{"nodeLeaseDurationSeconds":4}`:                                  "",
		`{"nodeLeaseDurationSeconds":150}`:                                "",
		`{"nodeLeaseDurationSeconds":160}`:                                lease,
		`{"nodeStatusUpdateFrequency":"-1s"}`:                             status,
		`{"nodeStatusUpdateFrequency":"999ms"}`:                           status,
		`{"nodeStatusUpdateFrequency":"1s"}`:                              "",
		`{"nodeStatusUpdateFrequency":"5m"}`:                              "",
		`{"nodeStatusUpdateFrequency":"6m"}`:                              status,
		// Frequent status reports replace the Lease. Their period defaults to an update period that the file sets.
		`{"nodeLeaseDurationSeconds":3600,"nodeStatusReportFrequency":"20s"}`:                                   "",
		`{"nodeLeaseDurationSeconds":3600,"nodeStatusUpdateFrequency":"10s"}`:                                   "",
		`{"nodeLeaseDurationSeconds":3600,"nodeStatusUpdateFrequency":"30s","nodeStatusReportFrequency":"31s"}`: lease,
		`{"nodeLeaseDurationSeconds":3600,"nodeStatusUpdateFrequency":"1m","nodeStatusReportFrequency":"1s"}`:   lease,
	} {
		assert.Equal(t, want, fields(config), config)
	}

	assert.Equal(t, status, fields("{}", "--node-status-update-frequency=0s"))
	assert.Equal(t, lease, fields(`{"nodeLeaseDurationSeconds":3600}`, "--node-status-update-frequency=10s"), "the flag does not change the default report period")
}
