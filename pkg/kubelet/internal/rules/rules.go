// Package rules says which settings a kubelet would refuse, and which it would silently ignore.
package rules

import (
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

type checker struct {
	setting.Settings
	*report.Report
}

// Check runs every rule on the settings in force. providers is the credential provider config.
func Check(r *report.Report, s setting.Settings, providers setting.Value) {
	c := checker{s, r}

	for _, rule := range []func(){
		c.flags, c.newFields, c.shadowedFields, c.gates, c.gateDependencies, c.gatedFields,
		c.bounds, c.choices, c.images, c.imageAllowlist, c.shutdown, c.oddities, c.paths,
		c.logging, c.logOptions, c.tracing, c.tls, c.listeners, c.sysctls,
		c.eviction, c.reservations, c.enforcement, c.reservedMemory,
		c.cpuManager, c.memoryManager, c.topologyManager,
		c.labels, c.taints, c.nodeName, c.nodeIP, c.cloudProvider, c.providerFlags,
	} {
		rule()
	}

	c.providers(providers)
}

// fail reports an error at v.
func (c checker) fail(code string, v setting.Value, format string, args ...any) *report.Finding {
	return c.Errorf(code, setting.Blame(v), format, args...)
}

// ignored warns that v has no effect, or not the one that was meant.
func (c checker) ignored(v setting.Value, format string, args ...any) *report.Finding {
	return c.Warnf(report.Ignored, setting.Blame(v), format, args...)
}

// conflict reports an error at the first of two values that the user set.
func (c checker) conflict(a, b setting.Value, format string, args ...any) *report.Finding {
	return c.Errorf(report.Conflict, setting.Blame(a, b), format, args...)
}

// oneOf reports text, found at v, unless it is among the choices.
func (c checker) oneOf(v setting.Value, text string, choices []string) bool {
	if slices.Contains(choices, text) {
		return true
	}

	c.fail(report.BadChoice, v, "%s is not one of %s", report.Quote(text), strings.Join(choices, ", ")).Suggest(text, choices)

	return false
}

// needsGate reports v if the gate that it depends on is off.
func (c checker) needsGate(v setting.Value, gate string) {
	if c.GateOff(gate) {
		c.fail(report.NeedsGate, v, "needs the feature gate %s, which is off in this kubelet %s", gate, c.Release).
			Hintf("set featureGates.%s to true in machine.kubelet.extraConfig", gate)
	}
}

// since reports whether the release is 1.minor or later.
func (c checker) since(minor int) bool { return c.Release.Minor >= minor }

// used reports whether a value is there, well-typed, and not zero.
func used(v setting.Value) bool { return v.Set() && !setting.IsZero(v) }

// fromUser reports whether a value was written in extraConfig or extraArgs.
func fromUser(v setting.Value) bool {
	return len(v.Path) > 3 && (v.Path[2] == "extraConfig" || v.Path[2] == "extraArgs")
}

// shown returns a number or duration for a message, and says so if it is a default.
func shown(v setting.Value) string {
	switch {
	case v.Raw == nil:
		return "zero"
	case v.Path == nil:
		return v.Text() + " by default"
	default:
		return v.Text()
	}
}
