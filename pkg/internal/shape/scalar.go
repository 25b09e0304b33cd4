package shape

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// scalar converts value to the type that the kubelet expects, and reports whether that is possible.
func (s *Shape) scalar(value any) (any, bool) {
	switch value := value.(type) {
	case string:
		return s.Kind.FromString(value)
	case json.Number:
		return s.fromNumber(value)
	case bool:
		if s.Kind == String {
			return strconv.FormatBool(value), true
		}

		return value, s.Kind == Boolean
	default:
		return nil, false
	}
}

// FromString converts a string to this kind, and reports whether that is possible.
func (k Kind) FromString(text string) (any, bool) {
	switch k {
	case Boolean:
		truth, ok := booleanWords()[text]

		return truth, ok
	case Duration, Interval:
		_, err := time.ParseDuration(text)

		return text, err == nil
	case Quantity:
		_, ok := ParseQuantity(text)

		return text, ok
	case Time:
		_, err := time.Parse(time.RFC3339, text)

		return text, err == nil
	default:
		return text, k == String
	}
}

func (s *Shape) fromNumber(number json.Number) (any, bool) {
	switch s.Kind {
	case String:
		return number.String(), true
	case Duration:
		return "0s", number == "0"
	case Quantity:
		_, ok := ParseQuantity(number.String())

		return number, ok
	case Number:
		_, err := number.Float64()

		return number, err == nil
	case Integer, Interval:
		n, ok := whole(number)

		return json.Number(strconv.FormatInt(n, 10)), ok && (s.Kind == Interval || s.Min <= n && n <= s.Max)
	default:
		return nil, false
	}
}

// whole also accepts 1e+06 and 2.0, which some templating tools write for integers.
func whole(number json.Number) (int64, bool) {
	if n, err := number.Int64(); err == nil {
		return n, true
	}

	f, err := number.Float64()

	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53
}

// booleanWords lists the booleans of YAML 1.1, which the kubelet uses, that are strings in YAML 1.2.
func booleanWords() map[string]bool {
	return map[string]bool{
		"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
		"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
	}
}

// ParseQuantity rejects very long values and large exponents, which would take resource.ParseQuantity minutes.
func ParseQuantity(text string) (resource.Quantity, bool) {
	const maxLength, maxExponent = 64, len("e-99")

	if e := strings.IndexAny(text, "eE"); len(text) > maxLength || e >= 0 && len(text)-e > maxExponent {
		return resource.Quantity{}, false
	}

	quantity, err := resource.ParseQuantity(text)

	return quantity, err == nil
}

// ScalarSchema returns a JSON Schema that accepts the same scalars as Load.
func (s *Shape) ScalarSchema() map[string]any {
	type schema = map[string]any

	duration := schema{"type": "string", "pattern": `^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$`}

	switch s.Kind {
	case Boolean:
		return schema{"anyOf": []schema{{"type": "boolean"}, {"enum": slices.Sorted(maps.Keys(booleanWords()))}}}
	case Integer:
		if s.Max == math.MaxInt64 {
			return schema{"type": "integer"}
		}

		return schema{"type": "integer", "minimum": s.Min, "maximum": s.Max}
	case Number:
		return schema{"type": "number"}
	case Duration:
		return schema{"anyOf": []schema{duration, {"const": 0}}}
	case Interval:
		return schema{"anyOf": []schema{duration, {"type": "integer"}}}
	case Quantity:
		return schema{"type": []string{"string", "number"}}
	case Time:
		return schema{"type": "string", "format": "date-time"}
	default:
		return schema{"type": []string{"string", "number", "boolean"}}
	}
}
