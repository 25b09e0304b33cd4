package redact

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"

	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Resource returns a copy with the secrets in free text masked. Unless showSettings is set, it masks
// secret settings too. The type's DeepCopy must not share memory with the original.
func (r *Redactor) Resource(original resource.Resource, showSettings bool) resource.Resource {
	return rewrite(original, func(value reflect.Value, path []string) string {
		if isFreeText(path[len(path)-1]) {
			return r.Text(value.String())
		} else if showSettings {
			return value.String()
		}

		plain, hidden := hideSetting(value, path)
		if plain == hidden {
			return value.String()
		} else if isDocument(value) {
			return string(hidden)
		}

		text := mask.Hidden
		_ = hidden.Decode(&text)

		return text
	})
}

func isDocument(value reflect.Value) bool { return value.Type() == reflect.TypeFor[k8s.Document]() }

// hideSetting returns a string as JSON, both unchanged and masked.
func hideSetting(value reflect.Value, path []string) (plain, hidden k8s.Document) {
	text := value.String()
	if isDocument(value) || text == "" {
		return k8s.Document(text), machineconfig.MaskValue(k8s.Document(text), path...)
	}

	plain, _ = k8s.NewDocument(text)

	// A flag's name is used as the path of its value.
	if name, argument, ok := strings.Cut(text, "="); ok && strings.HasPrefix(name, "--") {
		if _, hidden := hideSetting(reflect.ValueOf(argument), []string{name}); hidden == `"`+mask.Hidden+`"` {
			hidden, _ = k8s.NewDocument(name + "=" + mask.Hidden)

			return plain, hidden
		}
	}

	return plain, machineconfig.MaskValue(plain, path...)
}

// rewrite returns a copy with every string in the spec replaced. A path consists of YAML keys.
func rewrite(original resource.Resource, replace func(reflect.Value, []string) string) resource.Resource {
	changed := original.DeepCopy()
	walk(reflect.ValueOf(changed.Spec()), nil, replace)

	return changed
}

func walk(value reflect.Value, path []string, replace func(reflect.Value, []string) string) {
	switch value.Kind() {
	case reflect.String:
		value.SetString(validUTF8(replace(value, path)))
	case reflect.Pointer:
		walk(value.Elem(), path, replace)
	case reflect.Slice:
		for i := range value.Len() {
			walk(value.Index(i), path, replace)
		}
	case reflect.Map:
		for key, item := range value.Seq2() {
			settable := reflect.New(item.Type()).Elem()
			settable.Set(item)
			walk(settable, append(slices.Clip(path), key.String()), replace)
			value.SetMapIndex(key, settable)
		}
	case reflect.Struct:
		for field, item := range value.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); field.IsExported() {
				walk(item, append(slices.Clip(path), cmp.Or(name, field.Name)), replace)
			}
		}
	default:
	}
}
