package launch_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/resources/k8s"
)

func TestHeartbeatFault(t *testing.T) {
	const (
		registers = "--kubeconfig=/k"
		lease     = "machine.kubelet.extraConfig.nodeLeaseDurationSeconds"
		status    = "machine.kubelet.extraConfig.nodeStatusUpdateFrequency"
	)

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
		path, message := launchOf(t, config, registers).HeartbeatFault()
		assert.Equal(t, want, strings.Join(path, "."), config)
		assert.Equal(t, want == "", message == "", config)

		_, message = launchOf(t, config).HeartbeatFault()
		assert.Empty(t, message, "standalone: %s", config)
	}

	path, _ := launchOf(t, "{}", registers, "--node-status-update-frequency=0s").HeartbeatFault()
	assert.Equal(t, "machine.kubelet.extraArgs.node-status-update-frequency", strings.Join(path, "."))

	path, _ = launchOf(t, `{"nodeLeaseDurationSeconds":3600}`, registers, "--node-status-update-frequency=10s").HeartbeatFault()
	assert.Equal(t, lease, strings.Join(path, "."), "the flag does not change the default report period")
}
