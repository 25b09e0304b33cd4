package node

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/base/annotations"
)

// fitAnnotations skips the largest annotations if the Node cannot hold them all. A Node at the limit would
// accept no more labels either, because each label adds to the annotation of owned keys.
func (d *desiredMetadata) fitAnnotations(node *corev1.Node) {
	size := d.annotationsSize(node)
	if size <= annotations.Limit {
		return
	}

	fields := slices.DeleteFunc(slices.Collect(maps.Keys(d.values)), func(f field) bool { return f.kind != annotation })
	slices.SortFunc(fields, func(a, b field) int {
		return cmp.Or(cmp.Compare(len(d.values[b].value), len(d.values[a].value)), cmp.Compare(b.key, a.key))
	})

	skipped := map[string][]string{} // by source

	for _, f := range fields {
		if size <= annotations.Budget {
			break
		}

		desired := d.values[f]
		size -= len(f.key) + len(desired.value) + annotations.RecordSize(f.key, desired.source)
		skipped[desired.source] = append(skipped[desired.source], f.key)

		delete(d.values, f)
	}

	for _, source := range slices.Sorted(maps.Keys(skipped)) {
		d.warnf(source, "a Node can have only 256 KiB of annotations, so the largest are skipped (%d, starting with %s); remove or shorten some",
			len(skipped[source]), skipped[source][0])
	}
}

// annotationsSize is the size of the Node's annotations once it has the desired metadata.
func (d *desiredMetadata) annotationsSize(node *corev1.Node) int {
	size, owned := len(ownedAnnotation)+len(`{"labels":{},"annotations":{},"taints":{}}`), ownedKeysOf(node)

	for key, value := range node.Annotations {
		if _, desired := d.values[field{annotation, key}]; !desired && key != ownedAnnotation && owned.Annotations[key] == "" {
			size += len(key) + len(value)
		}
	}

	for f, desired := range d.values {
		size += annotations.RecordSize(f.key, desired.source) + byKind(f.kind, 0, len(f.key)+len(desired.value))
	}

	for taint, source := range d.taints {
		size += annotations.RecordSize(taint, source)
	}

	return size
}
