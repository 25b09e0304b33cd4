package admin

import (
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func parse(t *testing.T, text string) []Object {
	objects, err := Parse(machineconfig.InlineManifest{Name: "m", Contents: text})
	require.NoError(t, err)

	return objects
}

func TestDependenciesAreAppliedFirst(t *testing.T) {
	objects := parse(t, `---
# only a comment
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Widget, metadata: {name: widget, resourceVersion: "7"}}
  - {apiVersion: example.com/v1, kind: Namespace, metadata: {name: lookalike}}
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: crd},
     spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true}]}}
---
{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "space"}}
`)
	ordered := sortForApply(objects)

	assert.Equal(t, []string{"space", "crd", "widget", "lookalike", "hook"}, xslices.Map(ordered, Object.GetName))
	assert.Empty(t, ordered[2].GetResourceVersion())
	assert.True(t, ordered[1].defines(ordered[2]))
	assert.False(t, ordered[1].defines(ordered[3]))
}

func TestParseErrorsGiveTheLocationButNoValue(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, "

	for text, want := range map[string]string{
		"a: 31337\n b: [":                        "document 1: not valid YAML: line 2",
		"a: !!binary 31337!":                     "document 1: not valid YAML",
		"31337":                                  "not a Kubernetes object",
		"a: b\n--- 31337":                        "text follows",
		"{apiVersion: ../v1, kind: A}":           "not a Kubernetes object",
		"#\n---\n{apiVersion: v1, kind: Secret}": "document 2: metadata.name is missing",
		"{apiVersion: v1, kind: A, metadata: {name: ../b}}":             "rename it",
		"{apiVersion: v1, kind: A, metadata: {name: a, namespace: no}}": "put it in quotes",
		"{apiVersion: v1, kind: List, items: [31337]}":                  "item 1: not a Kubernetes object",
		secret + "stringData: {pin: 31337}}":                            "stringData.pin is not a string",
		secret + "data: {pin: '31337'}}":                                "data.pin is not base64",
		secret + "data: '31337'}":                                       "data is not a map",
	} {
		_, err := Parse(machineconfig.InlineManifest{Name: "m", Contents: text})
		require.ErrorContains(t, err, want, text)
		assert.Contains(t, err.Error(), `manifest "m"`)
		assert.NotContains(t, err.Error(), "31337")
	}
}

func TestDuplicateObjects(t *testing.T) {
	const object = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n"

	kept, err := deduplicate(parse(t, object+object))
	require.NoError(t, err)
	assert.Len(t, kept, 1)

	_, err = deduplicate(parse(t, object+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}, data: {a: b}}"))
	assert.EqualError(t, err, `manifest "m", document 2: the ConfigMap "a" differs from the one in manifest "m", document 1; keep one of them`)
}

func TestSecretDiffMarksChangedValues(t *testing.T) {
	sides := parse(t, `{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {copy: old}}, stringData: {same: a, other: old}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {copy: old}}, stringData: {same: a, other: new}, data: {added: bmV3}}`)

	assert.Equal(t, `--- live/Secret/s
+++ merged/Secret/s
@@ -1,6 +1,7 @@
 apiVersion: v1
 data:
-  other: '*** (before)'
+  added: '***'
+  other: '*** (after)'
   same: '***'
 kind: Secret
 metadata:
`, diff(sides[1], sides[0].Object, sides[1].Object, false))
	assert.NotContains(t, diff(sides[1], nil, sides[1].Object, false), "old")
	assert.Contains(t, diff(sides[1], sides[0].Object, sides[1].Object, true), "+  other: bmV3")
}
