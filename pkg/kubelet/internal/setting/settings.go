// Package setting works out what a kubelet ends up with: its defaults, then its config
// file, then its flags.
package setting

import (
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
)

// Settings is all that a kubelet is given.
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
	// Path is the machine config key behind the flag, or nil.
	Path []string
}

// Get returns the value in force for a dotted config field.
func (s Settings) Get(field string) Value {
	if v := s.Flag(FlagOf(field)); v.Raw != nil {
		v.Name = field

		return v
	}

	if v := s.InFile(field); v.Raw != nil {
		return v
	}

	return Value{Name: field, Raw: s.Release.Default(field)}
}

// InFile returns what the kubelet takes from the file for a dotted field: nothing if the
// field is too new for it, or holds a zero that it reads as unset.
func (s Settings) InFile(field string) Value {
	v := s.Written(field)
	if v.Raw == nil || !s.Release.HasField(field) || !shape.Config().Field(field).KeepsZero && IsZero(v) {
		return Value{Name: field}
	}

	return v
}

// Written returns a dotted field as it stands in the file.
func (s Settings) Written(field string) Value {
	v := s.Config
	for key := range strings.SplitSeq(field, ".") {
		v = v.Key(key)
	}

	return v
}

// IsZero reports whether a config field holds the zero of its type, in any spelling.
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

// GateOff reports whether a feature gate is known to be off. One that the release lacks
// is not: its feature has either graduated or not arrived.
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
