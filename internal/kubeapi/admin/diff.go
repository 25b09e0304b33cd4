package admin

import (
	"maps"
	"path"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"
)

// withoutServerFields returns a copy of an object without the fields that the server and its controllers maintain.
func withoutServerFields(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}

	metadata, _ := object["metadata"].(map[string]any)
	object, metadata = maps.Clone(object), maps.Clone(metadata)

	for _, field := range []string{"uid", "resourceVersion", "generation", "managedFields", "creationTimestamp"} {
		delete(metadata, field)
	}

	object["metadata"] = metadata
	delete(object, "status")

	return object
}

func render(object map[string]any) string {
	if object == nil {
		return ""
	}

	text, _ := yaml.Marshal(object) // it came from JSON

	return string(text)
}

// diff returns a unified diff from the live object, which may be nil, to the merged one.
func diff(o Object, live, merged map[string]any, showSecrets bool) string {
	live, merged = withoutServerFields(live), withoutServerFields(merged)
	if o.isSecret() && !showSecrets {
		live, merged = masked(live, merged, "before"), masked(merged, live, "after")
	}

	name := path.Join(o.GetKind(), o.GetNamespace(), o.GetName())

	return udiff.Unified("live/"+name, "merged/"+name, render(live), render(merged))
}

// masked hides a Secret's values, and marks those that differ from the other side of the diff. It also
// hides the annotations, because some tools store a full copy of the object there.
func masked(secret, other map[string]any, mark string) map[string]any {
	if secret == nil {
		return nil
	}

	hide := func(parent, otherParent map[string]any, field string) {
		entries, _ := parent[field].(map[string]any)
		others, _ := otherParent[field].(map[string]any)
		hidden := map[string]any{}

		for key, value := range entries {
			hidden[key] = "***"
			if others[key] != nil && others[key] != value {
				hidden[key] = "*** (" + mark + ")"
			}
		}

		if entries != nil {
			parent[field] = hidden
		}
	}

	secret = withoutServerFields(secret) // a copy
	metadata, _ := secret["metadata"].(map[string]any)
	otherMetadata, _ := other["metadata"].(map[string]any)

	hide(secret, other, "data")
	hide(metadata, otherMetadata, "annotations")

	return secret
}
