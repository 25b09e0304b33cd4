package draft

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/siderolabs/gen/ensure"
	"k8s.io/kubelet/config/v1beta1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/resources/k8s"
)

// Fields is a KubeletConfiguration, with only the keys that someone has set.
type Fields map[string]any

func fieldsOf(value any) Fields {
	var fields map[string]any

	_ = ensure.Value(k8s.NewDocument(value)).Decode(&fields) // it came from JSON, or from a type that is made for it

	return fields
}

// ReadFields reads a kubelet's config file and then its drop-ins, as the kubelet would.
// It also names the keys that it has dropped because the kubelet has no such field.
func ReadFields(texts ...string) (_ Fields, unknown []string, _ error) {
	fields := map[string]any{}

	for _, text := range texts {
		var layer map[string]any

		encoded, err := yaml.YAMLToJSON([]byte(text))
		if err != nil || k8s.Document(encoded).Decode(&layer) != nil || layer["kind"] != "KubeletConfiguration" {
			return nil, nil, errors.New("it is not a KubeletConfiguration")
		}

		mergeInto(fields, layer)
	}

	faults, err := strictjson.UnmarshalStrict([]byte(document(fields)), &v1beta1.KubeletConfiguration{}, strictjson.DisallowUnknownFields)
	if err != nil {
		return nil, nil, fmt.Errorf("it is not a KubeletConfiguration: %w", err)
	}

	for _, fault := range faults {
		if field, ok := errors.AsType[strictjson.FieldError](fault); ok && drop(fields, strings.Split(field.FieldPath(), ".")) {
			unknown = append(unknown, field.FieldPath())
		}
	}

	return withoutBlanks(fields), unknown, nil
}

// mergeInto applies a JSON merge patch.
func mergeInto(target, patch map[string]any) {
	for key, value := range patch {
		switch entries, isMap := value.(map[string]any); {
		case value == nil:
			delete(target, key)
		case isMap:
			inner, _ := target[key].(map[string]any)
			if inner == nil {
				inner = map[string]any{}
			}

			mergeInto(inner, entries)
			target[key] = inner
		default:
			target[key] = value
		}
	}
}

func drop(fields map[string]any, path []string) (found bool) {
	if inner, isMap := fields[path[0]].(map[string]any); isMap && len(path) > 1 {
		return drop(inner, path[1:])
	}

	if _, found = fields[path[0]]; found && len(path) == 1 {
		delete(fields, path[0])
	}

	return found && len(path) == 1
}

// withoutBlanks removes what a Go program writes for the fields that nobody has set, such as
// "syncFrequency: 0s". To the kubelet they mean its default.
func withoutBlanks(fields map[string]any) Fields {
	var remove func(fields, blank map[string]any)

	remove = func(fields, blank map[string]any) {
		for key, zero := range blank {
			inner, isMap := fields[key].(map[string]any)
			section, isSection := zero.(map[string]any)

			if isMap && isSection {
				remove(inner, section)
			}

			if isMap && isSection && len(inner) == 0 || reflect.DeepEqual(fields[key], zero) {
				delete(fields, key)
			}
		}
	}

	remove(fields, fieldsOf(v1beta1.KubeletConfiguration{}))

	return fields
}

func document(entries map[string]any) k8s.Document {
	if len(entries) == 0 {
		return ""
	}

	return ensure.Value(k8s.NewDocument(entries))
}

// Anchored makes the paths absolute, since a relative one depends on where the config file is.
func (f Fields) Anchored(resolve func(string) string) Fields {
	fields := fieldsOf(f)
	authentication, _ := fields["authentication"].(map[string]any)
	x509, _ := authentication["x509"].(map[string]any)

	for _, section := range []map[string]any{fields, x509} {
		for _, key := range []string{"staticPodPath", "tlsCertFile", "tlsPrivateKeyFile", "resolvConf", "volumePluginDir", "podLogsDir", "clientCAFile"} {
			if name, ok := section[key].(string); ok {
				section[key] = resolve(name)
			}
		}
	}

	return fields
}
