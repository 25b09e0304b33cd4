// Package setting computes a kubelet's effective settings. Flags override the config file, which overrides the
// kubelet's defaults.
package setting

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
)

// Settings is a kubelet's release, config file and flags.
type Settings struct {
	Release release.Release
	// Config is the config file.
	Config Value
	// Flags is keyed by name, without dashes.
	Flags map[string]Flag
}

// Flag is a flag with each of its values.
type Flag struct {
	Values []string
	// Path is the machine config key that the flag comes from, or nil.
	Path []string
}

// Get returns the effective value of a dotted config field.
func (s Settings) Get(field string) Value {
	if v := s.Flag(FlagOf(field)); v.Raw != nil {
		v.Name = field

		return v
	}

	if v := s.InFile(field); v.Raw != nil {
		return v
	}

	// The kubelet reports its status at each update if the file sets only the update period.
	if field == "nodeStatusReportFrequency" {
		if update := s.InFile("nodeStatusUpdateFrequency"); update.Set() {
			return Value{Name: field, Raw: update.Raw}
		}
	}

	return Value{Name: field, Raw: s.Release.Default(field)}
}

// InFile returns the value that the kubelet reads from the file for a dotted field. It is unset if the field is too new
// for the kubelet, or holds a zero that the kubelet treats as unset.
func (s Settings) InFile(field string) Value {
	v := s.Written(field)
	if v.Raw == nil || !s.Release.HasField(field) || !shape.Config().Field(field).KeepsZero && IsZero(v) {
		return Value{Name: field}
	}

	return v
}

// Written returns a dotted field exactly as it is in the file.
func (s Settings) Written(field string) Value {
	v := s.Config
	for key := range strings.SplitSeq(field, ".") {
		v = v.Key(key)
	}

	return v
}

// IsZero reports whether a config field holds its type's zero value, such as "0s" or "0m" for a duration.
func IsZero(v Value) bool {
	if field := shape.Config().Field(v.Name); field != nil && v.Set() &&
		(field.Kind == shape.Duration || field.Kind == shape.Interval) {
		return v.Duration() == 0
	}

	return v.Empty()
}

// Flag returns a flag's value in the form that its config field has, or would have.
func (s Settings) Flag(name string) Value {
	flag, given := s.Flags[name]
	if !given {
		return Value{Name: "--" + name}
	}

	raw, err := s.Parse(name)
	if err != nil {
		raw = shape.Invalid{Raw: strings.Join(flag.Values, ",")}
	}

	return Value{Name: "--" + name, Raw: raw, Path: flag.Path}
}

// Gate returns a feature gate's explicit value, if it has one. Unlike other flags,
// --feature-gates adds to its field.
func (s Settings) Gate(name string) Value {
	for _, gates := range []Value{s.Flag("feature-gates"), s.InFile("featureGates")} {
		if v := gates.Key(name); v.Set() {
			return v
		}
	}

	return Value{Name: "featureGates." + name}
}

// Gates returns all gates that are set explicitly.
func (s Settings) Gates() map[string]any {
	all := map[string]any{}

	for _, gates := range []Value{s.InFile("featureGates"), s.Flag("feature-gates")} {
		for name, v := range gates.Entries() {
			all[name] = v.Raw
		}
	}

	return all
}

// GateOff reports whether a feature gate is known to be off. It is false for a gate that the release lacks, because
// that feature has either graduated or not been added yet.
func (s Settings) GateOff(name string) bool {
	fact := s.Release.Find(release.Gate, name)
	if fact.Presence == release.Absent {
		return false
	}

	if v := s.Gate(name); v.Set() {
		return !v.Bool()
	}

	state := fact.Gate()

	if all := s.GateGroup(state); all.Set() {
		return !all.Bool()
	}

	return fact.Exact && state.Off
}

// GateGroup returns the value of AllAlpha or AllBeta, whichever covers a gate.
func (s Settings) GateGroup(state release.GateState) Value {
	switch state.Stage {
	case "alpha":
		return s.Gate("AllAlpha")
	case "beta":
		return s.Gate("AllBeta")
	default:
		return Value{}
	}
}

// AllowsTwoNodeIPs reports whether the cloud provider in use allows a dual-stack --node-ip.
func (s Settings) AllowsTwoNodeIPs() bool {
	provider := s.Flag("cloud-provider").Text()

	return provider == "" || provider == "external" && s.Release.Minor >= 27 && !s.GateOff("CloudDualStackNodeIPs")
}

// HardThreshold returns the effective hard eviction threshold for a signal, if there is one.
func (s Settings) HardThreshold(signal string) Value {
	v := s.Get("evictionHard").Key(signal)
	if v.Raw == nil && s.Get("mergeDefaultEvictionSettings").Bool() && !s.Flag("eviction-hard").Set() {
		return Value{Name: "evictionHard", Raw: s.Release.Default("evictionHard")}.Key(signal)
	}

	return v
}

// Reserved returns how much of a resource is reserved: the sum of kubeReserved and systemReserved, unless
// reservedSystemCPUs replaces them.
func (s Settings) Reserved(name string) resource.Quantity {
	if count, ok := CountCPUs(s.Get("reservedSystemCPUs").Text()); ok && name == "cpu" {
		return *resource.NewQuantity(count, resource.DecimalSI)
	}

	sum, _ := shape.ParseQuantity(s.Get("kubeReserved").Key(name).Text())
	system, _ := shape.ParseQuantity(s.Get("systemReserved").Key(name).Text())
	sum.Add(system)

	return sum
}

// TextLogSetting returns a setting that requires the text log format, if one is in use.
func (s Settings) TextLogSetting() Value {
	if v := s.Get("logging.vmodule"); !v.Empty() {
		return v
	}

	// Kubelet 1.25 still has klog's flags. These are their defaults.
	for flag := range strings.FieldsSeq(`add-dir-header=false alsologtostderr=false log-backtrace-at= log-dir= log-file=
		log-file-max-size=1800 logtostderr=true one-output=false skip-headers=false skip-log-headers=false stderrthreshold=2`) {
		name, defaultValue, _ := strings.Cut(flag, "=")
		if values := s.Flags[name].Values; values != nil && values[len(values)-1] != defaultValue {
			return s.Flag(name)
		}
	}

	return Value{}
}

// CountCPUs returns the size of a list such as "0-1,4", counting repeats. The kubelet's own parser expands each range,
// and a typo could make that billions of CPUs.
func CountCPUs(text string) (count int64, ok bool) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}

		first, badFirst := strconv.ParseInt(from, 10, 17)
		last, badLast := strconv.ParseInt(to, 10, 17)

		if badFirst != nil || badLast != nil || first > last {
			return 0, false
		}

		count += last - first + 1
	}

	return count, true
}
