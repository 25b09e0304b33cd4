package resources_test

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/resources"
	"github.com/keelson-project/keelson/resources/k8s"
)

// fill sets every field below v. It writes into the slices, maps and pointers that are
// already there, so filling a shallow copy again shows in the original.
func fill(v reflect.Value, n int) {
	samples := map[reflect.Type]any{
		reflect.TypeFor[time.Time]():    time.Unix(int64(n), 0).UTC(),
		reflect.TypeFor[netip.Addr]():   netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}),
		reflect.TypeFor[netip.Prefix](): netip.PrefixFrom(netip.MustParseAddr("2001:db8::1"), n),
		reflect.TypeFor[k8s.Document](): k8s.Document(`{"n":9007199254740993}`),
	}
	if sample, ok := samples[v.Type()]; ok {
		v.Set(reflect.ValueOf(sample))

		return
	}

	switch {
	case v.CanInt():
		v.SetInt(int64(-n))
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(strings.Repeat("x", n))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, n)
		}
	default:
		fillReference(v, n)
	}
}

func fillReference(v reflect.Value, n int) {
	item := reflect.New(v.Type().Elem())

	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(item)
		}

		fill(v.Elem(), n)
	case reflect.Slice:
		if v.IsNil() {
			v.Set(reflect.Append(v, item.Elem()))
		}

		fill(v.Index(0), n)
	default:
		key := reflect.ValueOf("key")

		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		} else {
			item.Elem().Set(v.MapIndex(key))
		}

		fill(item.Elem(), n)
		v.SetMapIndex(key, item.Elem())
	}
}

func filled(t *testing.T, test func(*testing.T, resource.Resource)) {
	t.Helper()

	for _, r := range resources.All() {
		*r.Metadata() = resource.NewMetadata("test", r.ResourceDefinition().Type, "test", resource.VersionUndefined)
		fill(reflect.ValueOf(r.Spec()).Elem(), 1)
		t.Run(r.Metadata().Type(), func(t *testing.T) { test(t, r) })
	}
}

func TestEveryFieldSurvivesTheWire(t *testing.T) {
	filled(t, func(t *testing.T, r resource.Resource) {
		encoded, err := protobuf.FromResource(r)
		require.NoError(t, err)

		decoded, err := protobuf.UnmarshalResource(encoded)
		require.NoError(t, err)
		assert.Equal(t, r.Spec(), decoded.Spec())
	})
}

func TestEveryFieldShowsInYAML(t *testing.T) {
	filled(t, func(t *testing.T, r resource.Resource) {
		text, err := yaml.Marshal(r.Spec())
		require.NoError(t, err)

		var fields map[string]any

		require.NoError(t, yaml.Unmarshal(text, &fields))
		assert.Len(t, fields, reflect.TypeOf(r.Spec()).Elem().NumField())
	})
}

func TestCopiesShareNothing(t *testing.T) {
	filled(t, func(t *testing.T, r resource.Resource) {
		fill(reflect.ValueOf(r.DeepCopy().Spec()).Elem(), 2)

		want := reflect.New(reflect.TypeOf(r.Spec()).Elem())
		fill(want.Elem(), 1)
		assert.Equal(t, want.Interface(), r.Spec())
	})
}

func TestAliasesAreUniqueAndCoverSingularAndPlural(t *testing.T) {
	owners := map[string]string{}

	for _, r := range resources.All() {
		definition := r.ResourceDefinition()
		require.NoError(t, definition.Fill())

		plural, _, _ := strings.Cut(definition.ID(), ".")
		assert.Subset(t, definition.AllAliases, []string{plural, strings.ToLower(definition.DisplayType)})

		for _, alias := range definition.AllAliases {
			assert.Empty(t, owners[alias], "%s also claims %q", definition.Type, alias)
			owners[alias] = definition.Type
		}
	}
}

func TestDocumentShowsAsAnObject(t *testing.T) {
	text, err := yaml.Marshal(k8s.Document(`{"big":9007199254740993,"list":[1000000,0.5,"1.10","no"],"none":{}}`))
	require.NoError(t, err)
	assert.Equal(t, "big: 9007199254740993\nlist:\n    - 1000000\n    - 0.5\n    - \"1.10\"\n    - \"no\"\nnone: {}\n", string(text))
}
