package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// A patch from the cluster is judged by its outcome, with it and without, so its form cannot matter.

// CheckClusterPatch refuses a patch that reaches what is the node's own.
func CheckClusterPatch(patch machineconfig.Layer, without, with Side, selectedLabels []string) error {
	if found := trespasses(without, with, selectedLabels); len(found) > 0 {
		return fmt.Errorf("%s: a patch from the cluster may not change %s; set that in the node's own config", patch.Name, strings.Join(found, ", or "))
	} else if readsConfig(patch.Data) {
		return fmt.Errorf("%s: copy, move and test could give the node's secrets away; use add, replace or remove", patch.Name)
	}

	return nil
}

// readsConfig finds the RFC 6902 operations whose outcome depends on a value that the patch does not hold.
func readsConfig(patch []byte) bool {
	for decoder := yaml.NewDecoder(bytes.NewReader(patch)); ; {
		var (
			document   yaml.Node
			operations []struct{ Op string }
		)

		if decoder.Decode(&document) != nil {
			return false
		}

		if len(document.Content) > 0 && document.Content[0].Kind == yaml.SequenceNode && (document.Decode(&operations) != nil ||
			slices.ContainsFunc(operations, func(o struct{ Op string }) bool { return !slices.Contains([]string{"add", "replace", "remove"}, o.Op) })) {
			return true
		}
	}
}

func trespasses(without, with Side, selectedLabels []string) []string {
	var found []string

	check := func(what string, of func(Side) any) {
		if !reflect.DeepEqual(of(without), of(with)) && !slices.Contains(found, what) {
			found = append(found, what)
		}
	}

	check("HostConfig", func(s Side) any { return s.Config.Host })
	check("the settings under cluster", func(s Side) any { return s.Config.Cluster })
	check("mounts", func(s Side) any { return s.Config.Kubelet.ExtraMounts })
	check("static pods", func(s Side) any {
		var headers map[string][]string
		if settings, err := kubelet.Effective(s.Spec); err == nil {
			headers = settings.StaticPodURLHeader
		}

		return []any{s.Config.StaticPods, s.Config.Kubelet.DisableManifestsDirectory, headers}
	})
	check("the node's name or registration", func(s Side) any {
		node := s.Config.Node
		node.Labels, node.Annotations, node.ValidSubnets = nil, nil, nil

		return node
	})

	before, after := without.settings(), with.settings()

	for _, key := range []string{
		"--hostname-override", "--register-node", "registerNode", "--register-schedulable", "--register-with-taints", "registerWithTaints", "--provider-id", "providerID",
		"--cloud-provider", "--root-dir",
	} {
		if before[key] != after[key] && !slices.Contains(found, "the node's name or registration") {
			found = append(found, key)
		}
	}

	for _, label := range selectedLabels {
		if key := "label " + label; before[key] != after[key] {
			found = append(found, "the "+key+", which a NodePatch selects on")
		}
	}

	return found
}

// Overridden names the settings that a patch makes, and that later layers undo.
func Overridden(before, after, final Side) []string {
	was, set, is := before.settings(), after.settings(), final.settings()
	meant, inForce := after.effective(), final.effective()
	keys := maps.Clone(was)
	maps.Copy(keys, set)

	return slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(key string) bool {
		kept := func(set, is k8s.Document) bool {
			// A list that is added to keeps its entries.
			return set == is || strings.HasPrefix(string(set), "[") && strings.Contains(string(is), strings.Trim(string(set), "[]"))
		}

		return was[key] == set[key] || kept(set[key], is[key]) && kept(meant[key], inForce[key]) && (key != "image" || RunsImage(final.Config))
	})
}

// settings has each field, flag, label and annotation that is set, as JSON.
func (s Side) settings() map[string]k8s.Document {
	all := flatten(s.Spec)
	add := func(key, value string) { all[key], _ = k8s.NewDocument(value) }

	var flag string

	_ = all["--node-labels"].Decode(&flag)
	delete(all, "--node-labels")

	for key, value := range s.Config.Node.Labels {
		add("label "+key, value)
	}

	for pair := range strings.SplitSeq(flag, ",") {
		if key, value, _ := strings.Cut(pair, "="); key != "" {
			add("label "+strings.TrimSpace(key), strings.TrimSpace(value))
		}
	}

	for key, value := range s.Config.Node.Annotations {
		add("annotation "+key, value)
	}

	return all
}

// effective has the fields as the flags leave them.
func (s Side) effective() map[string]k8s.Document {
	settings, _ := kubelet.Effective(s.Spec)
	fields, _ := k8s.NewDocument(settings)

	return flatten(k8s.KubeletSpecSpec{Config: cmp.Or(fields, "{}")})
}

func flatten(spec k8s.KubeletSpecSpec) map[string]k8s.Document {
	changes, _ := kubelet.Diff(k8s.KubeletSpecSpec{}, spec)
	all := map[string]k8s.Document{}

	for _, change := range changes {
		all[change.Key] = change.To
	}

	return all
}

// SideOf merges layers and plans them. It is false if they cannot be merged.
func SideOf(layers []machineconfig.Layer, facts Facts) (Side, bool) {
	c, _ := machineconfig.Load(layers[0], layers[1:]...)
	if c == nil {
		return Side{}, false
	}

	return Side{Config: c, Spec: Make(c, facts).Spec}, true
}
