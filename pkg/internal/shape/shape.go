// Package shape describes the keys and types of the kubelet's config files, derived from their Go types.
package shape

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logsapi "k8s.io/component-base/logs/api/v1"
	configv1 "k8s.io/kubelet/config/v1"
	"k8s.io/kubelet/config/v1beta1"
)

// Kind is the type of a value. Its text completes "must be ...".
type Kind string

// The kinds.
const (
	Section  Kind = "a map of fields"
	Map      Kind = "a map"
	List     Kind = "a list"
	String   Kind = "a string"
	Boolean  Kind = "true or false"
	Integer  Kind = "a whole number"
	Number   Kind = "a number"
	Duration Kind = `a duration such as "30s" or "1h5m"`
	Interval Kind = `a duration such as "5s", or a number of nanoseconds`
	Quantity Kind = `a quantity such as "512Mi"`
	Time     Kind = "a time in RFC 3339 form"
)

// Shape describes one value of a file.
type Shape struct {
	Kind Kind
	// Fields are those of a Section, and Element is what a Map or List holds.
	Fields  map[string]*Shape
	Element *Shape
	// Min and Max bound an Integer.
	Min, Max int64
	// KeepsZero is set if the kubelet distinguishes a zero value from an absent key.
	KeepsZero bool

	goType reflect.Type
}

var (
	// Config returns the shape of a KubeletConfiguration.
	Config = sync.OnceValue(func() *Shape { return of(reflect.TypeFor[v1beta1.KubeletConfiguration]()) })
	// Providers returns the shape of a CredentialProviderConfig.
	Providers = sync.OnceValue(func() *Shape { return of(reflect.TypeFor[configv1.CredentialProviderConfig]()) })
)

// Names returns a section's fields in order.
func (s *Shape) Names() []string {
	return slices.Sorted(maps.Keys(s.Fields))
}

// Dotted returns the names of a section's fields, and of those in the sections below it.
func (s *Shape) Dotted() []string {
	var all []string

	for _, name := range s.Names() {
		all = append(all, name)
		for _, inner := range s.Fields[name].Dotted() {
			all = append(all, name+"."+inner)
		}
	}

	return all
}

// Field returns the shape of a dotted field such as "logging.format", or nil.
func (s *Shape) Field(name string) *Shape {
	for key := range strings.SplitSeq(name, ".") {
		if s = s.Fields[key]; s == nil {
			return nil
		}
	}

	return s
}

// At returns the shape at a key path, which may include map keys and list indexes, or nil.
func (s *Shape) At(keys []string) *Shape {
	for ; s != nil && len(keys) > 0; keys = keys[1:] {
		s = cmp.Or(s.Element, s.Fields[keys[0]])
	}

	return s
}

func of(t reflect.Type) *Shape {
	if t.Kind() == reflect.Pointer {
		s := of(t.Elem())
		s.KeepsZero = true

		return s
	}

	s := &Shape{Kind: kindOf(t), goType: t}

	switch s.Kind {
	case Section:
		s.Fields = fieldsOf(t)
	case Map, List:
		s.Element, s.KeepsZero = of(t.Elem()), true
	case Integer:
		s.Min, s.Max = boundsOf(t)
	default:
	}

	return s
}

func kindOf(t reflect.Type) Kind {
	byType := map[reflect.Type]Kind{
		reflect.TypeFor[metav1.Duration]():            Duration,
		reflect.TypeFor[logsapi.TimeOrMetaDuration](): Interval,
		reflect.TypeFor[resource.Quantity]():          Quantity,
		reflect.TypeFor[resource.QuantityValue]():     Quantity,
		reflect.TypeFor[metav1.Time]():                Time,
	}
	byKind := map[reflect.Kind]Kind{
		reflect.Struct:  Section,
		reflect.Map:     Map,
		reflect.Slice:   List,
		reflect.String:  String,
		reflect.Bool:    Boolean,
		reflect.Float32: Number,
		reflect.Float64: Number,
	}

	return cmp.Or(byType[t], byKind[t.Kind()], Integer)
}

func fieldsOf(t reflect.Type) map[string]*Shape {
	fields := map[string]*Shape{}

	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name {
		case "-":
		case "":
			maps.Copy(fields, of(field.Type).Fields)
		default:
			fields[name] = of(field.Type)
		}
	}

	return fields
}

func boundsOf(t reflect.Type) (low, high int64) {
	switch t.Kind() {
	case reflect.Int32:
		return math.MinInt32, math.MaxInt32
	case reflect.Uint32:
		return 0, math.MaxUint32
	default:
		return math.MinInt64, math.MaxInt64
	}
}
