package machineconfig_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPatchRules(t *testing.T) {
	const (
		node     = "{apiVersion: v1alpha1, kind: KubeNodeConfig, "
		provider = "{apiVersion: v1alpha1, kind: KubeCredentialProviderConfig, "
		pod      = "{apiVersion: v1alpha1, kind: KubeStaticPodConfig, "
		mountA   = "{source: /a, destination: /a}"
		mountB   = "{source: /b, destination: /b}"
	)

	for name, c := range map[string]struct{ base, patch, want string }{
		"maps merge at any depth":   {kubelet("extraConfig: {a: {b: 1, c: 2}}"), kubelet("extraConfig: {a: {c: 3, d: 4}}"), kubelet("extraConfig: {a: {b: 1, c: 3, d: 4}}")},
		"lists append":              {kubelet("clusterDNS: [10.0.0.1]"), kubelet("clusterDNS: [10.0.0.2]"), kubelet("clusterDNS: [10.0.0.1, 10.0.0.2]")},
		"an item is added once":     {kubelet("extraMounts: [" + mountA + "]"), kubelet("extraMounts: [{destination: '/a', source: /a}]"), kubelet("extraMounts: [" + mountA + "]")},
		"repeats in one patch stay": {"{}", kubelet("extraConfig: {args: [-v, -v]}"), kubelet("extraConfig: {args: [-v, -v]}")},
		"subnets are replaced": {
			"cluster: {network: {podSubnets: [10.1.0.0/16], serviceSubnets: [10.2.0.0/16]}}",
			"cluster: {network: {podSubnets: [10.3.0.0/16], serviceSubnets: [10.4.0.0/16]}}",
			"cluster: {network: {podSubnets: [10.3.0.0/16], serviceSubnets: [10.4.0.0/16]}}",
		},
		"a flag's list is replaced":     {kubelet("extraArgs: {a: [x, z]}"), kubelet("extraArgs: {a: [w]}"), kubelet("extraArgs: {a: [w]}")},
		"_ equals - in flags":           {kubelet("extraArgs: {a-b: 1, c_d: 1}"), kubelet("extraArgs: {a_b: 2, c-d: {$patch: delete}}"), kubelet("extraArgs: {a-b: 2}")},
		"RFC 6902 with only nulls":      {"debug: {a: 1}", "[{op: replace, path: /debug, value: {a: null}}]", "debug: {}"},
		"a provider config is replaced": {provider + "configuration: {a: 1}}", provider + "configuration: {b: 2}}", provider + "configuration: {b: 2}}"},
		"a pod is replaced": {
			pod + "name: a, pod: {spec: {hostPID: true, containers: [{name: a}]}}}", pod + "name: a, pod: {spec: {containers: [{name: b}]}}}",
			pod + "name: a, pod: {spec: {containers: [{name: b}]}}}",
		},
		"documents pair by kind": {"{}\n---\n" + node + "labels: {a: b}}", node + "labels: {c: d}}", "{}\n---\n" + node + "labels: {a: b, c: d}}"},
		"and by name":            {"{kind: Other, name: a}", "{kind: Other, name: b}", "{kind: Other, name: a}\n---\n{kind: Other, name: b}"},
		"delete a key":           {"machine: {nodeLabels: {example.com/old.name: x, b: c}}", "machine: {nodeLabels: {example.com/old.name: {$patch: delete}}}", "machine: {nodeLabels: {b: c}}"},
		"delete, escaped":        {kubelet("image: k8s"), kubelet("image: {$$patch: delete}"), kubelet("")},
		"delete an absent key":   {kubelet(""), kubelet("extraConfig: {evictionHard: {memory.available: {$patch: delete}}}"), kubelet("")},
		"delete a document":      {"{}\n---\n" + node + "labels: {a: b}}", node + "$patch: delete}", "{}"},
		"delete an absent one":   {"{}", node + "$patch: delete}", "{}"},
		"delete an item":         {kubelet("extraMounts: [" + mountA + ", " + mountB + "]"), kubelet("extraMounts: [{source: /a, $patch: delete}]"), kubelet("extraMounts: [" + mountB + "]")},
		"replace a map":          {kubelet("extraArgs: {a: b}"), kubelet("extraArgs: {$patch: replace, c: d}"), kubelet("extraArgs: {c: d}")},
		"replace a list":         {kubelet("clusterDNS: [10.0.0.1]"), kubelet("clusterDNS: [{$patch: replace}, 10.0.0.2]"), kubelet("clusterDNS: [10.0.0.2]")},
		"empty a list":           {kubelet("extraConfig: {a: [b]}"), kubelet("extraConfig: {a: [{$patch: replace}]}"), kubelet("extraConfig: {a: []}")},
		"zero values overwrite":  {kubelet("extraConfig: {a: 1, b: x, c: true}"), kubelet(`extraConfig: {a: 0, b: "", c: false}`), kubelet(`extraConfig: {a: 0, b: "", c: false}`)},
		"null changes nothing":   {kubelet("image: k8s"), kubelet("image: null, extraArgs: , extraConfig: {evictionHard: {a: ~}}"), kubelet("image: k8s")},
		"an empty map is kept":   {kubelet(""), kubelet("extraConfig: {evictionHard: {}}"), kubelet("extraConfig: {evictionHard: {}}")},
		"an empty patch":         {kubelet("image: k8s"), "", kubelet("image: k8s")},
		"only comments":          {kubelet("image: k8s"), "# later\n", kubelet("image: k8s")},
		"only a separator":       {kubelet("image: k8s"), "---\n", kubelet("image: k8s")},
		"RFC 6902 beside another document": {
			kubelet("") + "\n---\n" + node + "}", `[{op: add, path: /machine/kubelet/extraArgs, value: {v: "2"}}]`, kubelet(`extraArgs: {v: "2"}`) + "\n---\n" + node + "}",
		},
		"RFC 6902 escapes": {"machine: {nodeLabels: {a/b: x}}", "[{op: remove, path: /machine/nodeLabels/a~1b}, {op: add, path: /machine/nodeLabels/c~01, value: z}]", "machine: {nodeLabels: {c~1: z}}"},
		"RFC 6902 lists": {
			"debug: [a, b, c]",
			`[{op: add, path: /debug/-, value: d}, {op: add, path: /debug/0, value: e}, {op: remove, path: /debug/1}, {op: replace, path: /debug/1, value: f},
			  {op: move, from: /debug/0, path: /debug/3}, {op: test, path: /debug/0, value: f}, {op: copy, from: /debug, path: /persist}]`,
			"{debug: [f, c, d, e], persist: [f, c, d, e]}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, documents(t, c.want), documents(t, merged(t, c.base, c.patch)))
		})
	}
}

func TestAnItemEditedByRFC6902CanBeAddedAgain(t *testing.T) {
	got := merged(t, "debug: [{a: 1}]", "debug: [{b: 2}]", "[{op: replace, path: /debug/0/a, value: 3}]", "debug: [{a: 1}, {a: 3}]")
	assert.Equal(t, documents(t, "debug: [{a: 3}, {b: 2}, {a: 1}]"), documents(t, got))
}

// anyValue draws from a small set of keys and scalars, so that a patch often overlaps its base.
func anyValue(depth int, directives bool) *rapid.Generator[any] {
	scalar := rapid.SampledFrom([]any{0, 1, 1.5, "", "x", "1.10", "yes", "<<", " a\nb", "a\n\n", "\ta", "null", true, false, nil})
	if depth == 0 {
		return scalar
	}

	inner, key := anyValue(depth-1, directives), rapid.SampledFrom([]string{"a", "b", "c.d/e", "<<", "1"})
	maps := rapid.MapOfN(key, inner, 0, 3)
	choices := []*rapid.Generator[any]{scalar, maps.AsAny(), maps.AsAny(), rapid.SliceOfN(inner.Filter(notDirective), 0, 3).AsAny()}

	if directives {
		choices = append(choices,
			rapid.Just[any](map[string]any{"$patch": "delete"}),
			rapid.Map(inner, func(v any) any { return map[string]any{"$patch": "replace", "a": v} }),
			rapid.Map(inner.Filter(notDirective), func(v any) any { return []any{map[string]any{"$patch": "delete", "a": 1}, v, map[string]any{"a": 1}} }))
	}

	return rapid.OneOf(choices...)
}

func notDirective(v any) bool {
	m, _ := v.(map[string]any)

	return m["$patch"] == nil
}

func anyLayer(t *rapid.T, directives bool) string {
	text, err := json.Marshal(map[string]any{"version": "v1alpha1", "debug": anyValue(4, directives).Draw(t, "layer")})
	require.NoError(t, err)

	return string(text)
}

func TestAPatchAppliedTwiceEqualsOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, patch := anyLayer(t, false), anyLayer(t, true)
		assert.Equal(t, merged(t, base, patch), merged(t, base, patch, patch))
	})
}

func TestTheMergedConfigLoadsAsItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, patch := anyLayer(t, false), anyLayer(t, true)
		once := merged(t, base, patch)

		assert.NotContains(t, once, "$patch")
		assert.Equal(t, once, merged(t, once))
		assert.Equal(t, mustLoad(t, base, patch).Origins("debug") == nil, mustLoad(t, once).Origins("debug") == nil)

		if origins := mustLoad(t, base, patch).Origins("debug"); origins != nil {
			assert.Equal(t, origins[0].Value, mustLoad(t, once).Origins("debug")[0].Value)
		}
	})
}

func TestPatchingInStepsEqualsPatchingAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, first, second := anyLayer(t, false), anyLayer(t, true), anyLayer(t, true)
		assert.YAMLEq(t, merged(t, base, first, second), merged(t, merged(t, base, first), second))
	})
}
