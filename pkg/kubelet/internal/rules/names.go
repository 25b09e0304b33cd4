package rules

import (
	"reflect"
	"strings"
	"time"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkFlags(c checker) {
	for name, flag := range c.Flags {
		switch c.Release.Find(release.Flag, name).Presence {
		case release.Absent:
			reportAbsentFlag(c, name, flag.Path)

			continue
		case release.Unknown:
			warnUnverified(c, flag.Path, "may not have this flag")
		case release.Present:
		}

		if _, err := c.Parse(name); err != nil {
			c.Errorf(report.WrongType, flag.Path, "%s", err)
		}
	}
}

func reportAbsentFlag(c checker, name string, path []string) {
	if reportOtherRelease(c, release.Flag, name, "this flag", path) != nil {
		return
	}

	finding := c.Errorf(report.UnknownKey, path, "the kubelet has no such flag")
	if c.Dropped(finding) {
		return
	}

	finding.Suggest(name, c.Release.Names(release.Flag))

	if field := setting.FieldNamedLike(name); field != "" && setting.FlagOf(field) == "" {
		finding.Hintf("it is only a config field: set %s in machine.kubelet.extraConfig", field)
	}
}

// reportOtherRelease reports a name that only other releases have. It returns nil if no release has it.
func reportOtherRelease(c checker, kind release.Kind, name, noun string, path []string) *report.Finding {
	switch first, last, known := release.Lifetime(kind, name); {
	case !known:
		return nil
	case first.Minor > c.Release.Minor:
		return c.Errorf(report.TooNew, path, "kubelet %s does not have %s yet", c.Release, noun).
			Hintf("remove it, or use kubelet %s or later", first)
	default:
		return c.Errorf(report.Removed, path, "kubelet %s no longer has %s: it was removed in 1.%d", c.Release, noun, last.Minor+1).
			Hintf("%s", c.Release.Advice(name))
	}
}

func warnUnverified(c checker, path []string, doubt string) {
	c.Warnf(report.Unverified, path, "kubelet %s %s", c.Release, doubt).Hint = hintValidateWithBinary
}

const hintValidateWithBinary = "Keelson has no data from a binary of this release, so check with `keelson validate --kubelet BINARY`"

func checkNewFields(c checker) {
	for field := range release.AllNames(release.Field) {
		if v := c.Written(field); v.Set() && !c.Release.HasField(field) {
			first, _, _ := release.Lifetime(release.Field, field)
			c.Warnf(report.TooNew, v.Path, "kubelet %s does not have this field yet, and ignores it", c.Release).
				Hintf("remove it, or use kubelet %s or later", first)
		}
	}
}

func checkShadowedFields(c checker) {
	for name := range c.Flags {
		if field := setting.FieldOf(name); field != "" && field != "featureGates" {
			checkShadowed(c, c.Flag(name), c.InFile(field))
		}
	}

	for gate, v := range c.Flag("feature-gates").Entries() {
		checkShadowed(c, v, c.InFile("featureGates").Key(gate))
	}
}

func checkShadowed(c checker, flag, field setting.Value) {
	if !flag.Set() || !field.Set() || !fromUser(flag) || !fromUser(field) || reflect.DeepEqual(flag.Raw, field.Raw) {
		return
	}

	if flag.Duration() != 0 && flag.Duration() == field.Duration() {
		return
	}

	c.Warnf(report.Shadowed, flag.Path, "overrides the different value of %s in extraConfig", report.Quote(field.Name)).
		Hintf("set it in one place, preferably extraConfig")
}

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
	case fact.Exact && c.Release.Minor <= release.Newest:
	case state.Stage == "unlisted":
		warnUnverified(c, v.Path, "may have dropped "+gate+", which was already GA or deprecated")
	case state.On && !v.Bool():
		warnUnverified(c, v.Path, "may have locked "+gate+" to true")
	}
}

func reportAbsentGate(c checker, name string, v setting.Value) {
	if finding := reportOtherRelease(c, release.Gate, name, "the gate "+report.Quote(name), v.Path); finding != nil {
		// A patch release sometimes backports a newer gate.
		finding.Warning = finding.Code == report.TooNew && c.Release.MayHaveBackports()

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
	if len(c.Gates()) == 0 {
		return
	}

	// The kubelet also validates the flag's gates alone, before it reads the file.
	flagsOnly := setting.Settings{Release: c.Release, Flags: c.Flags}

	for _, gate := range c.Release.Names(release.GateDependency) {
		for needed := range strings.FieldsSeq(c.Release.Find(release.GateDependency, gate).Text) {
			if checkGateDependency(c, c.Settings, gate, needed) {
				checkGateDependency(c, flagsOnly, gate, needed)
			}
		}
	}
}

// checkGateDependency reports whether a dependency is met. It blames the setting that overrides a default.
func checkGateDependency(c checker, s setting.Settings, gate, needed string) bool {
	if s.GateOff(gate) || !s.GateOff(needed) {
		return true
	}

	group := func(name string) setting.Value { return s.GateGroup(c.Release.Find(release.Gate, name).Gate()) }

	c.Errorf(report.NeedsGate, setting.UserPath(s.Gate(needed), s.Gate(gate), group(gate), group(needed)), "the gate %s is on, and needs %s", gate, needed).
		Hintf("set %s to false, or %s to true, in the same place", gate, needed)

	return false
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

	// 0.9 was the default before 1.37, and is still allowed.
	if v := c.Get("memoryThrottlingFactor"); c.since(37) && v.Set() && v.Float() != 0.9 {
		c.needsGate(v, "MemoryQoS")
	}

	if v := c.Get("tracing"); v.Set() {
		c.needsGate(v, "KubeletTracing")
	}
}
