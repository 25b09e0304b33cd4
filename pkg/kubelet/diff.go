package kubelet

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Change is one difference between two specs.
type Change struct {
	// Key names the setting for a reader: "--max-pods", "evictionHard.memory.available", "image".
	Key string
	// Path is its place in the spec: args, max-pods; or config, evictionHard, memory.available.
	Path []string
	// From and To are JSON, with any secret in the clear, or empty where the setting is absent.
	// A flag is a string, or a list if it is repeated.
	From, To k8s.Document
}

// Diff returns what differs between two specs, ordered by path, and what going from one to
// the other would cost. Maps are compared by key, and lists whole. Awaits is not compared.
func Diff(from, to k8s.KubeletSpecSpec) (changes []Change, costs []Cost) {
	changes = compare(nil, treeOf(from), treeOf(to))
	if len(changes) == 0 {
		return nil, nil
	}

	restarts := len(compare(nil, treeOf(Essence(from)), treeOf(Essence(to)))) > 0

	return changes, costsOf(transition{from: settingsOf(from), to: settingsOf(to), restarts: restarts})
}

func compare(path []string, from, to any) []Change {
	fromEntries, fromIsMap := from.(map[string]any)
	toEntries, toIsMap := to.(map[string]any)

	// An empty map has no keys to show its coming or going, and yet may mean something.
	if (fromIsMap || from == nil) && (toIsMap || to == nil) && len(fromEntries)+len(toEntries) > 0 {
		var changes []Change

		keys := slices.AppendSeq(slices.Collect(maps.Keys(fromEntries)), maps.Keys(toEntries))
		slices.Sort(keys)

		for _, key := range slices.Compact(keys) {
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

func optional(value any) k8s.Document {
	if value == nil {
		return ""
	}

	return document(value)
}

// treeOf returns a spec as nested maps, under the keys that it has in YAML.
func treeOf(spec k8s.KubeletSpecSpec) map[string]any {
	args := map[string]any{}

	for name, flag := range flagsOf(spec) {
		if args[name] = flag.Values; len(flag.Values) == 1 {
			args[name] = flag.Values[0]
		}
	}

	return withoutEmpty(map[string]any{
		"args":                     args,
		"binary":                   spec.Binary,
		"config":                   decoded(spec.Config),
		"credentialProviderConfig": decoded(spec.CredentialProviderConfig),
		"expectedNodename":         spec.ExpectedNodename,
		"extraMounts":              mountsOf(spec.ExtraMounts),
		"image":                    spec.Image,
		"version":                  spec.Version,
	})
}

func mountsOf(mounts []k8s.Mount) []any {
	ids := func(mappings []k8s.IDMapping) (list []any) {
		for _, m := range mappings {
			list = append(list, map[string]any{"containerID": m.ContainerID, "hostID": m.HostID, "size": m.Size})
		}

		return list
	}

	var list []any

	for _, m := range mounts {
		list = append(list, withoutEmpty(map[string]any{
			"source": m.Source, "destination": m.Destination, "type": m.Type, "options": setting.List(m.Options),
			"uidMappings": ids(m.UIDMappings), "gidMappings": ids(m.GIDMappings),
		}))
	}

	return list
}

func withoutEmpty(entries map[string]any) map[string]any {
	maps.DeleteFunc(entries, func(_ string, value any) bool { return setting.Value{Raw: value}.Empty() })

	return entries
}

// decoded returns a document's object. A spec's documents are always objects, or empty.
func decoded(doc k8s.Document) map[string]any {
	var tree map[string]any

	_ = doc.Decode(&tree)

	return tree
}

func flagsOf(spec k8s.KubeletSpecSpec) map[string]setting.Flag {
	flags := map[string]setting.Flag{}

	for _, arg := range spec.Args {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		flags[name] = setting.Flag{Values: append(flags[name].Values, value)}
	}

	return flags
}

func settingsOf(spec k8s.KubeletSpecSpec) setting.Settings {
	return setting.Settings{
		Release: release.Of(spec.Version, spec.Image),
		Config:  setting.Root(decoded(spec.Config), nil, nil),
		Flags:   flagsOf(spec),
	}
}
