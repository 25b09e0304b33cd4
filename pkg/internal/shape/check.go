package shape

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Invalid wraps a value of the wrong type, so that the rules skip it. It is still rendered as the user wrote it.
type Invalid struct {
	Raw any
}

// MarshalJSON implements json.Marshaler.
func (i Invalid) MarshalJSON() ([]byte, error) { return json.Marshal(i.Raw) }

// Load decodes a document, and reports each unknown key and wrong type under path. It converts loosely typed YAML
// values, such as `cpu: 1`, to the types that the kubelet expects.
func (s *Shape) Load(doc k8s.Document, path []string, r *report.Report) map[string]any {
	var tree map[string]any
	if err := doc.Decode(&tree); err != nil {
		r.Errorf(report.WrongType, path, "must be %s", Section)
	}

	if len(tree) == 0 {
		return map[string]any{}
	}

	before := r.Count()
	s.check(tree, path, r)

	// check only imitates the decoder, so run the real decoder too.
	if r.Count() == before && s.decode(tree) != nil {
		r.Errorf(report.WrongType, path, "cannot be decoded as a %s", s.goType.Name())
	}

	return tree
}

func (s *Shape) decode(tree map[string]any) error {
	text, _ := json.Marshal(tree) // it was decoded from JSON
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()

	return decoder.Decode(reflect.New(s.goType).Interface())
}

func (s *Shape) check(value any, path []string, r *report.Report) any {
	switch value := value.(type) {
	case map[string]any:
		if s.Kind == Section || s.Kind == Map {
			s.checkEntries(value, path, r)

			return value
		}
	case []any:
		if s.Kind == List {
			for i, item := range value {
				value[i] = s.Element.check(item, report.Join(path, strconv.Itoa(i)), r)
			}

			return value
		}
	default:
		if converted, ok := s.scalar(value); ok {
			return converted
		}
	}

	// The value is never shown: it may be a secret.
	r.Errorf(report.WrongType, path, "must be %s", s.wanted(value)).Hint = s.hint(value)

	return Invalid{Raw: value}
}

func (s *Shape) checkEntries(entries map[string]any, path []string, r *report.Report) {
	for key, value := range entries {
		inner := s.Element
		if s.Kind == Section {
			inner = s.Fields[key]
		}

		if inner != nil {
			entries[key] = inner.check(value, report.Join(path, key), r)
		} else if finding := r.Errorf(report.UnknownKey, report.Join(path, key), "the kubelet has no such field"); !r.Dropped(finding) {
			finding.Suggest(key, s.Names())
		}
	}
}

func (s *Shape) wanted(value any) string {
	if _, isNumber := value.(json.Number); isNumber && s.Kind == Integer {
		return string(Integer) + " from " + strconv.FormatInt(s.Min, 10) + " to " + strconv.FormatInt(s.Max, 10)
	}

	return string(s.Kind)
}

func (s *Shape) hint(value any) string {
	switch value := value.(type) {
	case json.Number:
		if s.Kind == Duration {
			return "add a unit: s, m or h"
		}
	case string:
		var bare any
		if s.Kind == List {
			return "write it in brackets: [a, b]"
		} else if k8s.Document(value).Decode(&bare) == nil && json.Valid([]byte(value)) {
			if _, ok := s.scalar(bare); ok {
				return "remove the quotes"
			}
		}
	}

	return ""
}
