package release

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/resources/k8s"
)

// Kind is the first word of a line in the tables.
type Kind string

// The kinds that are names a user may write.
const (
	Flag           Kind = "flag"
	Gate           Kind = "gate"
	Field          Kind = "field"
	CPUOption      Kind = "cpu-option"
	TopologyOption Kind = "topology-option"
)

// Presence says whether a release has something.
type Presence int

// Doubtful is for a release with no binary to learn from, whose neighbours disagree.
const (
	Absent Presence = iota
	Doubtful
	Present
)

// Fact is what the tables say of one name in one release.
type Fact struct {
	Presence Presence
	// Text is a flag's type, an option's stage, or a gate's stage, default and lock.
	Text string
	// Exact is false where Text is carried over from another release.
	Exact bool
}

// Find looks a name up. A binary of the same minor version is believed first, then facts.txt,
// then the binaries on either side.
func (r Release) Find(kind Kind, name string) Fact {
	before, after := r.neighbours()
	older, inOlder := before.facts[subject{kind, name}]
	newer, inNewer := after.facts[subject{kind, name}]

	if text, ok := r.stated(kind, name); ok && (!r.Learnt() || kind != Flag && kind != Gate) {
		if text == "absent" {
			return Fact{}
		}

		return Fact{Presence: Present, Text: text, Exact: true}
	}

	switch {
	case inOlder && inNewer:
		return Fact{Presence: Present, Text: older, Exact: older == newer && after.Minor >= r.Minor}
	case inOlder:
		return Fact{Presence: Doubtful, Text: older}
	case inNewer:
		return Fact{Presence: Doubtful, Text: newer}
	default:
		return Fact{}
	}
}

// Learnt reports whether the tables were learnt from a binary of this minor version.
func (r Release) Learnt() bool {
	before, _ := r.neighbours()

	return before.Minor == r.Minor
}

// PatchedSinceLearnt reports whether this is a later patch release than the binary learnt from.
func (r Release) PatchedSinceLearnt() bool {
	before, _ := r.neighbours()

	return before.Minor == r.Minor && before.Patch < r.Patch
}

// Lifetime returns the first and last release that may have a name.
func Lifetime(kind Kind, name string) (first, last Release, known bool) {
	for minor := Oldest; minor <= Newest; minor++ {
		if r := (Release{Minor: minor}); r.Find(kind, name).Presence != Absent {
			if last = r; !known {
				first, known = r, true
			}
		}
	}

	return first, last, known
}

// Names returns, in order, the names of a kind that this release has.
func (r Release) Names(kind Kind) []string {
	before, after := r.neighbours()

	var names []string

	for _, about := range slices.Concat(keys(before.facts), keys(after.facts), keys(spans())) {
		if about.kind == kind && r.Find(kind, about.name).Presence != Absent {
			names = append(names, about.name)
		}
	}

	slices.Sort(names)

	return slices.Compact(names)
}

func keys[V any](m map[subject]V) []subject { return slices.Collect(maps.Keys(m)) }

// HasField reports whether this release reads a dotted config field. The tables list only
// the fields that came after the oldest release.
func (r Release) HasField(name string) bool {
	if dot := strings.LastIndex(name, "."); dot >= 0 && !r.HasField(name[:dot]) {
		return false
	}

	_, has := r.stated(Field, name)

	return has || spans()[subject{Field, name}] == nil
}

// Default returns the kubelet's own value for a dotted config field, or nil.
func (r Release) Default(field string) any {
	// The rules ask for a hundred of these, and a JSON decoder for each would double their time.
	switch text, ok := r.stated("default", field); {
	case !ok:
		return nil
	case text == "true" || text == "false":
		return text == "true"
	case text[0] == '"':
		return strings.Trim(text, `"`)
	case text[0] != '{' && text[0] != '[':
		return json.Number(text)
	default:
		var value any

		_ = k8s.Document(text).Decode(&value)

		return value
	}
}

// Choices returns the values that a dotted config field takes, or nil if it is no enumeration.
func (r Release) Choices(field string) []string {
	text, _ := r.stated("choices", field)
	if text == "" {
		return nil
	}

	return strings.Fields(text)
}

// MissingFields returns the dotted config fields that only later releases have.
func (r Release) MissingFields() []string {
	var fields []string

	for about := range spans() {
		if about.kind == Field && !r.HasField(about.name) {
			fields = append(fields, about.name)
		}
	}

	return fields
}

// GateDependencies yields each gate with another that must be on while it is.
func (r Release) GateDependencies() iter.Seq2[string, string] {
	return func(yield func(gate, needed string) bool) {
		for about := range spans() {
			if about.kind != "needs" {
				continue
			}

			text, _ := r.stated(about.kind, about.name)
			for needed := range strings.FieldsSeq(text) {
				if !yield(about.name, needed) {
					return
				}
			}
		}
	}
}

// Advice says what to do about a flag that this release has dropped.
func (r Release) Advice(flag string) string {
	if text, ok := r.stated("advice", flag); ok {
		return text
	}

	return "remove it"
}

// GateState is the Text of a gate's Fact, parsed.
type GateState struct {
	// Stage is alpha, beta or, for the GA and deprecated gates that --help leaves out, unlisted.
	Stage string
	// On and Off give the default. Neither is set where it is unknown.
	On, Off, Locked bool
}

// Gate parses the fact of a feature gate.
func (f Fact) Gate() GateState {
	stage, rest := cutWord(f.Text)
	state, lock := cutWord(rest)

	return GateState{Stage: stage, On: state == "on", Off: state == "off", Locked: lock == "locked"}
}
