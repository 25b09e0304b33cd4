package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/resources/k8s"
)

type fieldKind string

const (
	label      fieldKind = "label"
	annotation fieldKind = "annotation"
)

// field is one label or annotation of the Node.
type field struct {
	kind fieldKind
	key  string
}

// byKind returns the argument that matches the kind.
func byKind[T any](kind fieldKind, labels, annotations T) T {
	if kind == label {
		return labels
	}

	return annotations
}

func (f field) equals(node *corev1.Node, value string) bool {
	current, found := byKind(f.kind, node.Labels, node.Annotations)[f.key]

	return found && current == value
}

// kubectl returns the command that sets the field, or that removes it if value is nil.
func (f field) kubectl(node string, value *string) string {
	command := "kubectl " + byKind(f.kind, "label", "annotate") + " node " + node + " " + f.key

	switch {
	case value == nil:
		return command + "-"
	case len(content.IsLabelValue(*value)) == 0:
		return command + "=" + *value + " --overwrite"
	default:
		return command + "=VALUE --overwrite" // free text is not safe to paste into a shell
	}
}

// desiredValue is a value, and the ID of the NodeMetadata that sets it.
type desiredValue struct{ value, source string }

// desiredMetadata is all NodeMetadata resources merged.
type desiredMetadata struct {
	values map[field]desiredValue
	// taints maps each taint, in kubectl's notation, to its source.
	taints map[string]string
	// warnings say what was skipped.
	warnings []string
}

// mergeSources gives priority to the config's NodeMetadata, and then goes by ID.
func mergeSources(sources []*k8s.NodeMetadata, node *corev1.Node) desiredMetadata {
	d := desiredMetadata{values: map[field]desiredValue{}, taints: map[string]string{}}
	rank := func(m *k8s.NodeMetadata) string {
		if m.Metadata().ID() == k8s.NodeMetadataID {
			return ""
		}

		return m.Metadata().ID()
	}

	for _, source := range slices.SortedFunc(slices.Values(sources), func(a, b *k8s.NodeMetadata) int { return strings.Compare(rank(a), rank(b)) }) {
		id, spec := source.Metadata().ID(), source.TypedSpec()

		for _, key := range slices.Sorted(maps.Keys(spec.Labels)) {
			d.add(field{label, key}, desiredValue{spec.Labels[key], id}, node)
		}

		for _, key := range slices.Sorted(maps.Keys(spec.Annotations)) {
			d.add(field{annotation, key}, desiredValue{spec.Annotations[key], id}, node)
		}

		for _, taint := range spec.Taints {
			d.addTaint(corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)}, id)
		}
	}

	d.fitAnnotations(node)

	return d
}

func (d *desiredMetadata) warnf(source, format string, args ...any) {
	d.warnings = append(d.warnings, "nodemetadata/"+source+": "+fmt.Sprintf(format, args...))
}

func (d *desiredMetadata) add(f field, desired desiredValue, node *corev1.Node) {
	switch earlier, taken := d.values[f]; {
	case !f.valid(desired.value):
		d.warnf(desired.source, "the %s %.100q has a key or value that Kubernetes does not allow, so it is skipped; correct it", f.kind, f.key)
	case taken:
		if earlier.value != desired.value {
			d.warnf(desired.source, "the %s %s has another value in nodemetadata/%s, which wins; set it in one place", f.kind, f.key, earlier.source)
		}
	case !f.reserved() && !f.restricted():
		d.values[f] = desired
	case f.equals(node, desired.value): // the agent may not set it, but someone else already has
	case f.reserved():
		d.warnf(desired.source, "the %s %s is managed by the kubelet or the agent, so it is skipped; remove it", f.kind, f.key)
	default:
		d.warnf(desired.source, "a node may not give itself the label %s; an administrator can set it: %s", f.key, f.kubectl(node.Name, &desired.value))
	}
}

func (d *desiredMetadata) addTaint(taint corev1.Taint, source string) {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}

	if text := taint.ToString(); !(field{label, taint.Key}).valid(taint.Value) || !slices.Contains(effects, taint.Effect) {
		d.warnf(source, "%.100q is not a valid taint; correct it", text)
	} else if d.taints[text] == "" {
		d.taints[text] = source
	}
}

func (f field) valid(value string) bool {
	if f.kind == annotation {
		return len(content.IsLabelKey(strings.ToLower(f.key))) == 0
	}

	return len(content.IsLabelKey(f.key))+len(content.IsLabelValue(value)) == 0
}

// reserved reports whether the kubelet or the agent would overwrite any other value.
func (f field) reserved() bool {
	return slices.Contains([]field{{label, corev1.LabelOSStable}, {label, corev1.LabelArchStable}, {annotation, ownedAnnotation}, {annotation, nodeclient.CordonAnnotation}}, f)
}

// restricted reports whether the NodeRestriction admission plugin forbids a node to set the field.
func (f field) restricted() bool {
	prefix, _, found := strings.Cut("."+f.key, "/")

	return f.kind == label && found && !kubeletapis.IsKubeletLabel(f.key) && (strings.HasSuffix(prefix, ".kubernetes.io") || strings.HasSuffix(prefix, ".k8s.io"))
}
