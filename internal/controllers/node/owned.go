package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/resources/k8s"
)

// ownedAnnotation stores ownedKeys on the Node, so that one write changes both the list and the keys that it names.
const ownedAnnotation = "keelson.dev/owned"

// ownedKeys lists the metadata that the agent manages on a Node. Each key maps to the ID of its NodeMetadata.
type ownedKeys struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Taints      map[string]string `json:"taints,omitempty"`
}

// ownedKeysOf treats a damaged annotation as empty, so that nothing is removed because of it. Its maps are never nil.
func ownedKeysOf(node *corev1.Node) ownedKeys {
	var stored ownedKeys
	if json.Unmarshal([]byte(node.Annotations[ownedAnnotation]), &stored) != nil {
		stored = ownedKeys{}
	}

	return ownedKeys{maps.Collect(maps.All(stored.Labels)), maps.Collect(maps.All(stored.Annotations)), maps.Collect(maps.All(stored.Taints))}
}

// FromMachineConfig returns the labels and annotations that a machine config has put on a Node.
func FromMachineConfig(node *corev1.Node) (labels, annotations map[string]string) {
	only := func(values, sources map[string]string) map[string]string {
		values = maps.Clone(values)
		maps.DeleteFunc(values, func(key, _ string) bool { return sources[key] != k8s.NodeMetadataID })

		return values
	}
	owned := ownedKeysOf(node)

	return only(node.Labels, owned.Labels), only(node.Annotations, owned.Annotations)
}

func (o ownedKeys) of(kind fieldKind) map[string]string { return byKind(kind, o.Labels, o.Annotations) }

// edit sets a field for a source. With no source, it removes the field.
type edit struct {
	field
	desiredValue
}

// newValue is nil if the key is to be removed.
func (e edit) newValue(node *corev1.Node) *string {
	switch {
	case e.source != "":
		return &e.value
	case e.field == field{label, corev1.LabelHostname}:
		return &node.Name // every Node must have this label
	default:
		return nil
	}
}

// edits returns the changes that give the Node the desired metadata. It keeps the keys of a pending source.
func (d desiredMetadata) edits(node *corev1.Node, pending func(source string) bool) (edits []edit) {
	owned := ownedKeysOf(node)

	for f, desired := range d.values {
		if !f.equals(node, desired.value) || owned.of(f.kind)[f.key] != desired.source {
			edits = append(edits, edit{f, desired})
		}
	}

	for _, kind := range []fieldKind{label, annotation} {
		for key, source := range owned.of(kind) {
			if _, desired := d.values[field{kind, key}]; !desired && !pending(source) {
				edits = append(edits, edit{field: field{kind, key}})
			}
		}
	}

	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.key, b.key)) })

	return edits
}

// patch makes the edits and updates the owned keys. It is nil if nothing would change.
func (d desiredMetadata) patch(node *corev1.Node, edits []edit) *nodeclient.MergePatch {
	owned, taints := ownedKeysOf(node), d.ownedTaints(node)
	if len(edits) == 0 && maps.Equal(taints, owned.Taints) {
		return nil
	}

	p := &nodeclient.MergePatch{}
	p.Metadata.Labels, p.Metadata.Annotations, owned.Taints = map[string]*string{}, map[string]*string{ownedAnnotation: nil}, taints

	for _, e := range edits {
		byKind(e.kind, p.Metadata.Labels, p.Metadata.Annotations)[e.key] = e.newValue(node)

		if owned.of(e.kind)[e.key] = e.source; e.source == "" {
			delete(owned.of(e.kind), e.key)
		}
	}

	if len(owned.Labels)+len(owned.Annotations)+len(owned.Taints) > 0 {
		text, _ := json.Marshal(owned) // cannot fail: it has only strings
		p.Metadata.Annotations[ownedAnnotation] = new(string(text))
	}

	return p
}

// ownedTaints adds a taint when it is both desired and present on the Node, and removes it when it is neither.
func (d desiredMetadata) ownedTaints(node *corev1.Node) map[string]string {
	owned, present := ownedKeysOf(node).Taints, xslices.Map(node.Spec.Taints, func(t corev1.Taint) string { return t.ToString() })
	maps.DeleteFunc(owned, func(taint, _ string) bool { return d.taints[taint] == "" && !slices.Contains(present, taint) })

	for _, taint := range present {
		if source := d.taints[taint]; source != "" {
			owned[taint] = source
		}
	}

	return owned
}

// taintAdvice lists the commands that an administrator must run. A taint that was present and has been
// removed needs none: that is how a network plugin, for example, signals that it is ready.
func (d desiredMetadata) taintAdvice(node *corev1.Node, pending func(source string) bool) (advice []string) {
	const format = "the Node %s the taint %s, and a registered node may not change its taints; an administrator can run: kubectl taint node %s %s"

	owned := d.ownedTaints(node)

	for _, taint := range slices.Sorted(maps.Keys(owned)) {
		if d.taints[taint] == "" && !pending(owned[taint]) && !d.replaces(taint) {
			advice = append(advice, fmt.Sprintf(format, "still has", taint, node.Name, taint+"-"))
		}
	}

	for _, taint := range slices.Sorted(maps.Keys(d.taints)) {
		if owned[taint] == "" {
			advice = append(advice, fmt.Sprintf(format, "lacks", taint, node.Name, taint+" --overwrite"))
		}
	}

	return advice
}

// replaces reports whether a taint with the same key and effect is desired. kubectl removes taints by
// key and effect, so the command that removes the old taint could remove the new one.
func (d desiredMetadata) replaces(taint string) bool {
	identity := func(text string) string {
		pair, effect, _ := strings.Cut(text, ":")
		key, _, _ := strings.Cut(pair, "=")

		return key + ":" + effect
	}

	return slices.ContainsFunc(slices.Collect(maps.Keys(d.taints)), func(desired string) bool { return identity(desired) == identity(taint) })
}
