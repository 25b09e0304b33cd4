package kubelet_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

func TestHarmfulSettingsAreOnlyWarnings(t *testing.T) {
	withURL := func(in *kubelet.Inputs) { in.Profile.StaticPodListURL = "http://127.0.0.1:9/pods" }

	for i, c := range []struct {
		want  string
		edits []edit
	}{
		{"extraConfig.nodeLeaseDurationSeconds", []edit{config(`{"nodeLeaseDurationSeconds":3600}`)}},
		{"", []edit{config(`{"nodeLeaseDurationSeconds":3600}`), standalone}},
		{"", []edit{config(`{"nodeLeaseDurationSeconds":3600,"nodeStatusUpdateFrequency":"10s"}`)}},
		{"extraConfig.nodeStatusUpdateFrequency", []edit{config(`{"nodeStatusUpdateFrequency":"-1s"}`)}},
		{"extraArgs.node-status-update-frequency", []edit{arg("node-status-update-frequency", "0s")}},
		{"extraConfig.podPidsLimit", []edit{config(`{"podPidsLimit":15}`)}},
		{"extraArgs.pod-max-pids", []edit{arg("pod-max-pids", "1")}},
		{"", []edit{config(`{"podPidsLimit":16}`)}},
		{"", []edit{config(`{"podPidsLimit":0}`)}},
		{"extraConfig.runtimeRequestTimeout", []edit{config(`{"runtimeRequestTimeout":"100ms"}`)}},
		{"", []edit{config(`{"runtimeRequestTimeout":"10s"}`)}},
		{"", []edit{config(`{"runtimeRequestTimeout":"0s","fileCheckFrequency":"0s"}`)}},
		{"extraConfig.fileCheckFrequency", []edit{config(`{"fileCheckFrequency":"1ms"}`)}},
		{"extraConfig.httpCheckFrequency", []edit{config(`{"httpCheckFrequency":"-1s"}`), withURL}},
		{"", []edit{config(`{"httpCheckFrequency":"-1s","cpuManagerReconcilePeriod":"-1s","volumeStatsAggPeriod":"-1s","syncFrequency":"1ns"}`)}},
		{"extraConfig.cpuManagerReconcilePeriod", []edit{config(`{"cpuManagerReconcilePeriod":"-1s","cpuManagerPolicy":"static"}`)}},
		{"extraConfig.volumeStatsAggPeriod", []edit{config(`{"volumeStatsAggPeriod":"1ms"}`)}},
		{"extraConfig.logging.flushFrequency", []edit{config(`{"logging":{"flushFrequency":"1us"}}`)}},
	} {
		_, findings := kubelet.Build(worker(c.edits...))
		assert.Equal(t, c.want, strings.TrimPrefix(strings.Join(summary(findings), "\n"), "~harmful "), i)
	}
}

func TestASwitchOffStatesItsLoss(t *testing.T) {
	for want, edits := range map[string][]edit{
		"~switched-off extraConfig.enableDebuggingHandlers": {config(`{"enableDebuggingHandlers":false}`)},
		"~switched-off extraArgs.enable-server":             {config(`{"enableDebuggingHandlers":false}`), arg("enable-server", "false")},
		"":                                                  {config(`{"enableServer":false}`), standalone},
	} {
		_, findings := kubelet.Build(worker(edits...))
		assert.Equal(t, want, strings.Join(summary(findings), "\n"))
	}
}
