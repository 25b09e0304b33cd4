package rules

import (
	"strings"
	"time"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkGates(c checker) {
	for _, gates := range []setting.Value{c.InFile("featureGates"), c.Flag("feature-gates")} {
		for name, v := range gates.Entries() {
			checkGate(c, name, v)
		}
	}
}

func checkGate(c checker, name string, v setting.Value) {
	fact := c.Release.Find(release.Gate, name)
	state, gate := fact.Gate(), "the gate "+report.Quote(name)

	switch {
	case fact.Presence == release.Absent:
		reportAbsentGate(c, name, v)
	case fact.Presence == release.Unknown:
		warnUnverified(c, v.Path, "may not have "+gate)
	case state.Locked && v.Bool() != state.On:
		c.fail(report.LockedGate, v, "%s is locked to %t in kubelet %s", gate, state.On, c.Release).Hintf("remove it")
	case fact.Exact:
	case state.Stage == "unlisted":
		warnUnverified(c, v.Path, "may have dropped "+gate+", which was already GA or deprecated")
	case state.On && !v.Bool():
		warnUnverified(c, v.Path, "may have locked "+gate+" to true")
	}
}

func reportAbsentGate(c checker, name string, v setting.Value) {
	if finding := reportOtherRelease(c, release.Gate, name, "the gate "+report.Quote(name), v.Path); finding != nil {
		// A patch release sometimes backports a newer gate.
		finding.Warning = finding.Code == report.TooNew && c.Release.NewerThanBinaryData()

		return
	}

	finding := c.fail(report.UnknownGate, v, "kubelet %s has no gate %s", c.Release, report.Quote(name))
	if !c.Release.HasBinaryData() {
		finding.Warning, finding.Hint = true, hintValidateWithBinary
		finding.Message = "no kubelet release that Keelson knows has the gate " + report.Quote(name)
	}

	finding.Suggest(name, c.Release.Names(release.Gate))
}

func checkGateDependencies(c checker) {
	// The kubelet also validates the flag's gates alone, before it reads the file.
	flagsOnly := setting.Settings{Release: c.Release, Flags: c.Flags}

	for _, gate := range c.Release.Names(release.GateDependency) {
		for needed := range strings.FieldsSeq(c.Release.Find(release.GateDependency, gate).Text) {
			for _, s := range []setting.Settings{c.Settings, flagsOnly} {
				if v := s.Gate(needed); v.Set() && !v.Bool() && !s.GateOff(gate) {
					c.fail(report.NeedsGate, v, "the gate %s is on, and needs %s", gate, needed).Hintf("set %s to false in the same place", gate)
				}
			}
		}
	}
}

// checkGatedFields covers the fields that may be used only while a gate is on.
func checkGatedFields(c checker) {
	for field, gate := range map[string]string{
		"crashLoopBackOff.maxContainerRestartPeriod": "KubeletCrashLoopBackOffMax",
		"cpuManagerPolicyOptions":                    "CPUManagerPolicyOptions",
		"defaultPodSysctls":                          "DefaultPodSysctls",
		"enableSystemLogQuery":                       "NodeLogQuery",
		"imageMaximumGCAge":                          "ImageMaximumGCAge",
		"imagePullCredentialsVerificationPolicy":     "KubeletEnsureSecretPulledImages",
		"memorySwap.swapBehavior":                    "NodeSwap",
		"preloadedImagesVerificationAllowlist":       "KubeletEnsureSecretPulledImages",
		"seccompDefault":                             "SeccompDefault",
		"serverTLSBootstrap":                         "RotateKubeletServerCertificate",
		"shutdownGracePeriod":                        "GracefulNodeShutdown",
		"shutdownGracePeriodByPodPriority":           "GracefulNodeShutdownBasedOnPodPriority",
		"shutdownGracePeriodCriticalPods":            "GracefulNodeShutdown",
		"topologyManagerPolicyOptions":               "TopologyManagerPolicyOptions",
	} {
		if v := c.Get(field); used(v) {
			c.needsGate(v, gate)
		}
	}

	if v := c.Get("cpuCFSQuotaPeriod"); v.Set() && v.Duration() != 100*time.Millisecond {
		c.needsGate(v, "CustomCPUCFSQuotaPeriod")
	}

	if v := c.Get("memoryReservationPolicy"); v.Text() == "TieredReservation" {
		c.needsGate(v, "MemoryQoS")
	}

	if v := c.Get("tracing"); v.Set() {
		c.needsGate(v, "KubeletTracing")
	}
}
