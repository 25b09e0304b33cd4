package nodeclient

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/keelson-project/keelson/resources/k8s"
)

// kind tells a label from an annotation.
type kind string

const (
	label      kind = "label"
	annotation kind = "annotation"
)

// slot is a place for a value on the Node.
type slot struct {
	kind kind
	key  string
}

func (s slot) on(node *corev1.Node) (string, bool) {
	values := node.Labels
	if s.kind == annotation {
		values = node.Annotations
	}

	value, found := values[s.key]

	return value, found
}

// command is how an administrator sets it, or with no value removes it.
func (s slot) command(node string, value *string) string {
	line := "kubectl " + map[kind]string{label: "label", annotation: "annotate"}[s.kind] + " node " + node + " "

	switch {
	case value == nil:
		return line + s.key + "-"
	case len(content.IsLabelValue(*value)) == 0:
		return line + s.key + "=" + *value + " --overwrite"
	default:
		return line + s.key + "=VALUE --overwrite" // free text, which no shell should be handed
	}
}

// wish is a value, and the ID of the NodeMetadata that asks for it.
type wish struct{ value, source string }

// wishes is what all NodeMetadata together ask of a Node.
type wishes struct {
	values map[slot]wish
	// taints maps each, as kubectl spells it, to its source.
	taints map[string]string
	// warnings say what has been left out.
	warnings []string
}

// gather lets the config's NodeMetadata win, and after it the first by ID.
func gather(sources []*k8s.NodeMetadata, node *corev1.Node) wishes {
	w := wishes{values: map[slot]wish{}, taints: map[string]string{}}
	rank := func(m *k8s.NodeMetadata) string {
		if m.Metadata().ID() == k8s.NodeMetadataID {
			return ""
		}

		return m.Metadata().ID()
	}

	for _, source := range slices.SortedFunc(slices.Values(sources), func(a, b *k8s.NodeMetadata) int { return strings.Compare(rank(a), rank(b)) }) {
		id, spec := source.Metadata().ID(), source.TypedSpec()

		for _, key := range slices.Sorted(maps.Keys(spec.Labels)) {
			w.add(slot{label, key}, wish{spec.Labels[key], id}, node)
		}

		for _, key := range slices.Sorted(maps.Keys(spec.Annotations)) {
			w.add(slot{annotation, key}, wish{spec.Annotations[key], id}, node)
		}

		for _, taint := range spec.Taints {
			w.addTaint(taint, id)
		}
	}

	return w
}

func (w *wishes) warnf(source, format string, args ...any) {
	w.warnings = append(w.warnings, "nodemetadata/"+source+": "+fmt.Sprintf(format, args...))
}

func (w *wishes) add(s slot, wanted wish, node *corev1.Node) {
	current, present := s.on(node)
	differs := !present || current != wanted.value

	switch earlier, taken := w.values[s]; {
	case !valid(s, wanted.value):
		w.warnf(wanted.source, "the %s %.100q has a key or value that Kubernetes does not allow, so it is left out; correct it", s.kind, s.key)
	case taken:
		if earlier.value != wanted.value {
			w.warnf(wanted.source, "the %s %s has another value in nodemetadata/%s, which wins; set it in one place", s.kind, s.key, earlier.source)
		}
	case reserved(s):
		if differs {
			w.warnf(wanted.source, "the %s %s is kept by the kubelet or the agent, so it is left out; remove it", s.kind, s.key)
		}
	case s.kind == label && restricted(s.key):
		if differs {
			w.warnf(wanted.source, "a node may not give itself the label %s; an administrator can set it: %s", s.key, s.command(node.Name, &wanted.value))
		}
	default:
		w.values[s] = wanted
	}
}

func (w *wishes) addTaint(taint k8s.Taint, source string) {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

	if text := taintText(taint); !valid(slot{label, taint.Key}, taint.Value) || !slices.Contains(effects, corev1.TaintEffect(taint.Effect)) {
		w.warnf(source, "%.100q is not a valid taint; correct it", text)
	} else if w.taints[text] == "" {
		w.taints[text] = source
	}
}

func taintText(t k8s.Taint) string {
	return (&corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}).ToString()
}

func valid(s slot, value string) bool {
	if s.kind == annotation {
		return len(content.IsLabelKey(strings.ToLower(s.key))) == 0
	}

	return len(content.IsLabelKey(s.key))+len(content.IsLabelValue(value)) == 0
}

// reserved reports whether another value would be fought over: the kubelet puts these two labels back.
func reserved(s slot) bool {
	return slices.Contains([]slot{{label, corev1.LabelOSStable}, {label, corev1.LabelArchStable}, {annotation, ledgerAnnotation}, {annotation, cordonAnnotation}}, s)
}

// restricted follows the NodeRestriction admission plugin.
func restricted(key string) bool {
	prefix, _, found := strings.Cut("."+key, "/")

	return found && !kubeletapis.IsKubeletLabel(key) && (strings.HasSuffix(prefix, ".kubernetes.io") || strings.HasSuffix(prefix, ".k8s.io"))
}
