package setting

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
)

// Value is a setting and its origin. Its getters return zero for a value of another type.
type Value struct {
	// Name is the dotted config field, or the flag with its dashes.
	Name string
	// Raw is the value as JSON decodes it, or nil.
	Raw any
	// Path is the machine config key that the value comes from, or nil for a default.
	Path []string

	// origins is set while the value is inside the user's own document, where a child's Path extends its parent's.
	origins Origins
}

// Origins maps each dotted field that the agent set to the machine config key that it comes from. The path is nil if
// the value does not come from the machine config.
type Origins map[string][]string

// Root returns a document that the user wrote at path. origins lists the fields that the agent set.
func Root(tree map[string]any, path []string, origins Origins) Value {
	if origins == nil {
		origins = Origins{}
	}

	return Value{Raw: tree, Path: path, origins: origins}
}

// Key returns an entry of a map.
func (v Value) Key(key string) Value {
	entries, _ := v.Raw.(map[string]any)

	return v.child(key, entries[key])
}

func (v Value) child(key string, raw any) Value {
	if v.Raw = raw; v.Name == "" {
		v.Name = key
	} else {
		v.Name += "." + key
	}

	if origin, ok := v.origins[v.Name]; ok {
		v.Path, v.origins = origin, nil
	} else if raw == nil {
		// A missing key keeps the path of its nearest existing parent.
		v.origins = nil
	} else if v.origins != nil {
		v.Path = report.Join(v.Path, key)
	}

	return v
}

// Entries yields a map's entries sorted by key, and skips those of the wrong type.
func (v Value) Entries() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		entries, _ := v.Raw.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if entry := v.Key(key); !entry.Invalid() && !yield(key, entry) {
				return
			}
		}
	}
}

// Items returns a list's items, and skips those of the wrong type.
func (v Value) Items() []Value {
	list, _ := v.Raw.([]any)
	items := make([]Value, 0, len(list))

	for i, raw := range list {
		if item := v.child(strconv.Itoa(i), raw); !item.Invalid() {
			items = append(items, item)
		}
	}

	return items
}

// Invalid reports whether the value has the wrong type, which has already been reported.
func (v Value) Invalid() bool {
	_, invalid := v.Raw.(shape.Invalid)

	return invalid
}

// Set reports whether the value is present and has the right type.
func (v Value) Set() bool { return v.Raw != nil && !v.Invalid() }

// Empty reports whether the value is absent, zero, false or empty.
func (v Value) Empty() bool {
	switch raw := v.Raw.(type) {
	case map[string]any:
		return len(raw) == 0
	case []any:
		return len(raw) == 0
	case json.Number:
		return v.Float() == 0
	default:
		return raw == nil || raw == "" || raw == false
	}
}

// Text returns a string, or a number as it was written.
func (v Value) Text() string {
	if number, ok := v.Raw.(json.Number); ok {
		return number.String()
	}

	text, _ := v.Raw.(string)

	return text
}

// Bool returns a boolean.
func (v Value) Bool() bool { return v.Raw == true }

// Int returns a whole number.
func (v Value) Int() int64 {
	n, _ := strconv.ParseInt(v.Text(), 10, 64)

	return n
}

// Float returns a number.
func (v Value) Float() float64 {
	f, _ := strconv.ParseFloat(v.Text(), 64)

	return f
}

// Duration returns a duration. A bare number counts nanoseconds.
func (v Value) Duration() time.Duration {
	if d, err := time.ParseDuration(v.Text()); err == nil {
		return d
	}

	return time.Duration(v.Int())
}

// UserPath returns the path of the first value that the user set.
func UserPath(values ...Value) []string {
	for _, v := range values {
		if v.Path != nil {
			return v.Path
		}
	}

	return report.Kubelet()
}
