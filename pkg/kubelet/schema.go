package kubelet

import (
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Schema returns a JSON Schema (draft-07, without references) for extraConfig. It accepts what any known release
// accepts. Ranges and relations between fields are checked only by Build.
func Schema() k8s.Document {
	schema := schemaOf(shape.Config(), "")
	schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	schema["description"] = "Fields of a KubeletConfiguration (kubelet.config.k8s.io/v1beta1)."

	return document(schema)
}

// schemaOf describes a value. field is its dotted name; list items use the name of their list.
func schemaOf(s *shape.Shape, field string) map[string]any {
	switch s.Kind {
	case shape.Section:
		return map[string]any{"type": "object", "additionalProperties": false, "properties": propertiesOf(s, field)}
	case shape.Map:
		schema := map[string]any{"type": "object", "additionalProperties": schemaOf(s.Element, "")}
		if keys := choicesOf(field); len(keys) > 0 {
			schema["propertyNames"] = map[string]any{"enum": keys}
		}

		return schema
	case shape.List:
		return map[string]any{"type": "array", "items": schemaOf(s.Element, field)}
	default:
		if choices := choicesOf(field); len(choices) > 0 {
			// An empty string selects the default in a field, but is not allowed as a list item.
			if own := shape.Config().Field(field); own == s {
				choices = append(choices, "")
			}

			return map[string]any{"type": "string", "enum": choices}
		}

		return s.ScalarSchema()
	}
}

func propertiesOf(section *shape.Shape, prefix string) map[string]any {
	properties := map[string]any{}

	for name, s := range section.Fields {
		field := strings.TrimPrefix(prefix+"."+name, ".")
		schema := schemaOf(s, field)

		if notes := notesOn(field); notes != nil {
			schema["description"] = strings.Join(notes, " ")
		}

		properties[name] = schema
	}

	return properties
}

func notesOn(field string) []string {
	var notes []string

	if hint := protectedFields()[field]; hint != "" {
		notes = append(notes, "Keelson manages this field: "+hint+".")
	}

	if first, _, known := release.Lifetime(release.Field, field); known {
		notes = append(notes, "Needs kubelet "+first.String()+" or later.")
	}

	if flag := setting.FlagOf(field); flag != "" {
		notes = append(notes, "The flag is --"+flag+".")
	}

	if value := (release.Release{Minor: release.Newest}).Default(field); value != nil {
		notes = append(notes, "The kubelet's default is "+string(document(value))+".")
	}

	return notes
}

// choicesOf returns the values that any release accepts in a field. For a map, it returns the keys.
func choicesOf(field string) []string {
	if strings.HasPrefix(field, "eviction") && shape.Config().Field(field).Kind == shape.Map {
		field = "evictionHard"
	}

	options := map[string]release.Kind{
		"cpuManagerPolicyOptions": release.CPUOption, "topologyManagerPolicyOptions": release.TopologyOption,
	}

	var all []string

	for minor := release.Oldest; minor <= release.Newest; minor++ {
		r := release.Release{Minor: minor}
		all = slices.Concat(all, r.Choices(field), r.Names(options[field]))
	}

	slices.Sort(all)

	return slices.Compact(all)
}
