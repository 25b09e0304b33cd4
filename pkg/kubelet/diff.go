package kubelet

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Change is one difference between two specs.
type Change struct {
	// Key is the setting's display name: "--max-pods", "evictionHard.memory.available", "image".
	Key string
	// Path is its key path in the spec, such as [args max-pods] or [config evictionHard memory.available].
	Path []string
	// From and To are JSON, with secrets unmasked. They are empty if the setting is absent. A flag is a string, or a
	// list if it is repeated.
	From, To k8s.Document
}

// Diff returns the differences between two specs, ordered by path, and the costs of the change. It compares maps key by
// key, and lists as a whole. It ignores Awaits.
func Diff(from, to k8s.KubeletSpecSpec) (changes []Change, costs []Cost) {
	changes = compare(nil, treeOf(from), treeOf(to))
	if len(changes) == 0 {
		return nil, nil
	}

	restarts := len(compare(nil, treeOf(Essence(from)), treeOf(Essence(to)))) > 0

	return changes, costsOf(transition{from: settingsOf(from), to: settingsOf(to), restarts: restarts, risks: risksOf(from, to)})
}

func compare(path []string, from, to any) []Change {
	fromEntries, fromIsMap := from.(map[string]any)
	toEntries, toIsMap := to.(map[string]any)

	// An empty map is compared as a value below, because adding or removing it may have an effect.
	if (fromIsMap || from == nil) && (toIsMap || to == nil) && len(fromEntries)+len(toEntries) > 0 {
		var changes []Change

		for _, key := range sets.List(sets.KeySet(fromEntries).Union(sets.KeySet(toEntries))) {
			changes = append(changes, compare(append(slices.Clone(path), key), fromEntries[key], toEntries[key])...)
		}

		return changes
	}

	if change := (Change{Path: path, From: optional(from), To: optional(to)}); change.From != change.To {
		change.Key = keyOf(path)

		return []Change{change}
	}

	return nil
}

func keyOf(path []string) string {
	switch {
	case len(path) > 1 && path[0] == "args":
		return "--" + path[1]
	case len(path) > 1 && path[0] == "config":
		return strings.Join(path[1:], ".")
	default:
		return strings.Join(path, ".")
	}
}

func optional(value any) k8s.Document { return choose(value == nil, "", document(value)) }

// treeOf returns a spec as nested maps, under the keys that it has in YAML.
func treeOf(spec k8s.KubeletSpecSpec) map[string]any {
	args := map[string]any{}

	for name, values := range flags.Parse(spec.Args) {
		args[name] = choose[any](len(values) == 1, values[0], values)
	}

	tree := map[string]any{
		"args":                     args,
		"binary":                   spec.Binary,
		"config":                   decoded(spec.Config),
		"credentialProviderConfig": decoded(spec.CredentialProviderConfig),
		"expectedNodename":         spec.ExpectedNodename,
		"extraMounts":              mountsOf(spec.ExtraMounts),
		"image":                    spec.Image,
		"version":                  spec.Version,
	}
	maps.DeleteFunc(tree, func(_ string, value any) bool { return setting.Value{Raw: value}.Empty() })

	return tree
}

// mountsOf converts mounts to plain data under their YAML keys, which cannot fail.
func mountsOf(mounts []k8s.Mount) (list []any) {
	if len(mounts) > 0 {
		text, _ := yaml.Marshal(mounts)
		_ = yaml.Unmarshal(text, &list)
	}

	return list
}
