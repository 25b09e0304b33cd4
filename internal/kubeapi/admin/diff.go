package admin

import (
	"maps"
	"path"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"
)

// essence is an object without what the server and its controllers keep up by themselves.
func essence(object map[string]any) map[string]any {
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

// diff is a unified diff from the live object, which may be nil, to the merged one.
func diff(o Object, live, merged map[string]any, showSecrets bool) string {
	live, merged = essence(live), essence(merged)
	if o.isSecret() && !showSecrets {
		live, merged = masked(live, merged, "before"), masked(merged, live, "after")
	}

	name := path.Join(o.GetKind(), o.GetNamespace(), o.GetName())

	return udiff.Unified("live/"+name, "merged/"+name, render(live), render(merged))
}

// masked hides a Secret's values, and marks those that differ from the other side's. Its annotations
// go the same way, since tools keep whole copies of an object there.
func masked(secret, other map[string]any, mark string) map[string]any {
	if secret == nil {
		return nil
	}

	hide := func(parent, otherParent map[string]any, field string) {
		entries, _ := parent[field].(map[string]any)
		others, _ := otherParent[field].(map[string]any)
		hidden := map[string]any{}

		for key, value := range entries {
			if hidden[key] = "***"; others[key] != nil && others[key] != value {
				hidden[key] = "*** (" + mark + ")"
			}
		}

		if entries != nil {
			parent[field] = hidden
		}
	}

	secret = essence(secret) // a copy
	metadata, _ := secret["metadata"].(map[string]any)
	otherMetadata, _ := other["metadata"].(map[string]any)

	hide(secret, other, "data")
	hide(metadata, otherMetadata, "annotations")

	return secret
}
