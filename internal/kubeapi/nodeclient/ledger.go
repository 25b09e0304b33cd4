package nodeclient

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
	corev1 "k8s.io/api/core/v1"
)

// ledgerAnnotation holds the ledger. Being on the Node, it changes in the same write as what it lists.
const ledgerAnnotation = "keelson.dev/owned"

// ledger lists what the agent has asked for and seen on a Node, each with the ID of its NodeMetadata.
type ledger struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Taints      map[string]string `json:"taints,omitempty"`
}

// ledgerOf takes a damaged ledger for an empty one, by which nothing is removed.
func ledgerOf(node *corev1.Node) ledger {
	var stored ledger
	if json.Unmarshal([]byte(node.Annotations[ledgerAnnotation]), &stored) != nil {
		stored = ledger{}
	}

	l := ledger{map[string]string{}, map[string]string{}, map[string]string{}}
	maps.Copy(l.Labels, stored.Labels)
	maps.Copy(l.Annotations, stored.Annotations)
	maps.Copy(l.Taints, stored.Taints)

	return l
}

func (l ledger) of(k kind) map[string]string {
	if k == label {
		return l.Labels
	}

	return l.Annotations
}

// edit sets a slot for a source. With no source, it gives the slot up.
type edit struct {
	slot
	wish
}

// result is nil where the key is to go.
func (e edit) result(node *corev1.Node) *string {
	switch {
	case e.source != "":
		return &e.value
	case e.slot == slot{label, corev1.LabelHostname}:
		return &node.Name // every Node has this one
	default:
		return nil
	}
}

// edits lists what it takes to grant the wishes. What a source that is still awaited once asked for stays.
func (w wishes) edits(node *corev1.Node, awaited func(source string) bool) []edit {
	var (
		owned = ledgerOf(node)
		edits []edit
	)

	for s, wanted := range w.values {
		if value, found := s.on(node); !found || value != wanted.value || owned.of(s.kind)[s.key] != wanted.source {
			edits = append(edits, edit{s, wanted})
		}
	}

	for _, k := range []kind{label, annotation} {
		for key, source := range owned.of(k) {
			if _, wanted := w.values[slot{k, key}]; !wanted && !awaited(source) {
				edits = append(edits, edit{slot: slot{k, key}})
			}
		}
	}

	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.key, b.key)) })

	return edits
}

// patch makes the edits and brings the ledger up to date. It is nil if there is nothing to do.
func (w wishes) patch(node *corev1.Node, edits []edit) *nodePatch {
	p, owned := newPatch(), ledgerOf(node)

	for _, e := range edits {
		if owned.of(e.kind)[e.key] = e.source; e.source == "" {
			delete(owned.of(e.kind), e.key)
		}

		if e.kind == label {
			p.Metadata.Labels[e.key] = e.result(node)
		} else {
			p.Metadata.Annotations[e.key] = e.result(node)
		}
	}

	taints := w.taintsSeen(node)
	if len(edits) == 0 && maps.Equal(taints, owned.Taints) {
		return nil
	}

	owned.Taints = taints

	if p.Metadata.Annotations[ledgerAnnotation] = nil; len(owned.Labels)+len(owned.Annotations)+len(taints) > 0 {
		text, _ := json.Marshal(owned) // strings
		p.Metadata.Annotations[ledgerAnnotation] = new(string(text))
	}

	return p
}

// taintsSeen is the ledger's taints from now on: one enters when it is both wanted and there, and
// leaves when it is neither.
func (w wishes) taintsSeen(node *corev1.Node) map[string]string {
	seen, present := ledgerOf(node).Taints, xslices.Map(taintsOf(node), taintText)
	maps.DeleteFunc(seen, func(taint, _ string) bool { return w.taints[taint] == "" && !slices.Contains(present, taint) })

	for _, taint := range present {
		if source := w.taints[taint]; source != "" {
			seen[taint] = source
		}
	}

	return seen
}

// taintAdvice says what an administrator has to do. A taint that was there and has been lifted needs
// nothing: that is how a network plugin, say, tells that it is ready.
func (w wishes) taintAdvice(node *corev1.Node, awaited func(source string) bool) []string {
	const form = "the Node %s the taint %s, and a registered node may not change its taints; an administrator can: kubectl taint node %s %s"

	var (
		seen   = w.taintsSeen(node)
		advice []string
	)

	for _, taint := range slices.Sorted(maps.Keys(seen)) {
		if w.taints[taint] == "" && !awaited(seen[taint]) && !w.replaces(taint) {
			advice = append(advice, fmt.Sprintf(form, "still has", taint, node.Name, taint+"-"))
		}
	}

	for _, taint := range slices.Sorted(maps.Keys(w.taints)) {
		if seen[taint] == "" {
			advice = append(advice, fmt.Sprintf(form, "lacks", taint, node.Name, taint+" --overwrite"))
		}
	}

	return advice
}

// replaces reports whether a taint with the same key and effect is wanted. kubectl removes by those
// two, so the advice to remove the old one could take the new one away.
func (w wishes) replaces(taint string) bool {
	identity := func(text string) string {
		pair, effect, _ := strings.Cut(text, ":")
		key, _, _ := strings.Cut(pair, "=")

		return key + ":" + effect
	}

	return slices.ContainsFunc(slices.Collect(maps.Keys(w.taints)), func(wanted string) bool { return identity(wanted) == identity(taint) })
}
