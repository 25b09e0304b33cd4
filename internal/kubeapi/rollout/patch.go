// Package rollout has what nodes and administrators share to roll out a NodePatch: the resource, the
// ConfigMaps that hold its state, and the rules for slots. There is no coordinator: every write is a
// compare-and-swap on the API server. docs/fleets.md describes the protocol.
package rollout

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxPatchSize is small because every node watches every NodePatch, and stores it with each revision.
const maxPatchSize = 64 << 10

// Patch is a NodePatch, or a placeholder for one that has been deleted.
type Patch struct {
	Name, UID string
	// Generation changes with the UID, the selector, the text and Drain, but not with MaxUnavailable or Paused.
	Generation     string
	Text           string
	MaxUnavailable int
	Paused, Drain  bool
	Deleted        bool
	// Invalid, if set, says why no node can apply it.
	Invalid string

	selector labels.Selector
}

// Digest identifies a patch's text.
func Digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// Deleted returns the placeholder for a deleted NodePatch.
func Deleted(name string) Patch {
	return Patch{Name: name, Generation: "deleted", Deleted: true, selector: labels.Nothing()}
}

// ParsePatch reads a NodePatch's JSON.
func ParsePatch(data []byte) Patch {
	var object struct {
		Metadata struct{ Name, UID string }
		Spec     struct {
			NodeSelector   json.RawMessage
			Patch          string
			MaxUnavailable int
			Paused, Drain  bool
		}
	}

	err := json.Unmarshal(data, &object)
	spec := object.Spec
	p := Patch{Name: object.Metadata.Name, UID: object.Metadata.UID, Text: spec.Patch, MaxUnavailable: max(spec.MaxUnavailable, 1), Paused: spec.Paused, Drain: spec.Drain}

	if err == nil {
		p.selector, err = parseSelector(spec.NodeSelector)
	}

	p.Generation = Digest(fmt.Sprintf("%s %v %t %q", p.UID, p.selector, p.Drain, p.Text))

	switch {
	case err != nil:
		p.Text, p.selector, p.Invalid = "", nil, fmt.Sprintf("spec.nodeSelector: %v; write it with matchLabels or matchExpressions, or as {} for all nodes", err)
	case len(p.Text) > maxPatchSize:
		p.Text, p.Invalid = "", fmt.Sprintf("spec.patch has %d bytes, and the limit is %d; make it smaller", len(p.Text), maxPatchSize)
	}

	return p
}

// parseSelector rejects unknown fields: ignoring a mistyped one could select every node.
func parseSelector(data []byte) (labels.Selector, error) {
	var selector metav1.LabelSelector

	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()

	if err := decoder.Decode(&selector); err != nil {
		return nil, err
	}

	return metav1.LabelSelectorAsSelector(&selector)
}

// Selects matches a node's labels. An invalid selector matches every node, so that one of them reports the error.
func (p Patch) Selects(node map[string]string) bool {
	return p.selector == nil || p.selector.Matches(labels.Set(node))
}

// Patches holds NodePatches by name.
type Patches map[string]Patch

// Get returns a placeholder for an unknown name.
func (all Patches) Get(name string) Patch {
	if p, ok := all[name]; ok {
		return p
	}

	return Deleted(name)
}

// SelectedLabels lists the labels that any of the patches selects on.
func (all Patches) SelectedLabels() []string {
	keys := sets.New[string]()

	for _, p := range all {
		if p.selector != nil {
			requirements, _ := p.selector.Requirements()
			for _, requirement := range requirements {
				keys.Insert(requirement.Key())
			}
		}
	}

	return sets.List(keys)
}

// Task is what a node must do for a NodePatch: apply it, or remove it.
type Task struct {
	Patch

	Remove bool
}

// Key distinguishes a task from earlier and later tasks for the same NodePatch.
func (t Task) Key() string { return fmt.Sprint(t.Generation, " ", t.Remove) }

// Tasks lists, in name order, what a node with these labels has yet to do.
func (all Patches) Tasks(node map[string]string, applied map[string]AppliedPatch) []Task {
	var tasks []Task

	for _, name := range sets.List(sets.KeySet(all).Union(sets.KeySet(applied))) {
		p := all.Get(name)

		switch current, found := applied[name]; {
		case p.Selects(node) && (p.Invalid != "" || current.Digest != Digest(p.Text)):
			tasks = append(tasks, Task{Patch: p})
		case !p.Selects(node) && found:
			tasks = append(tasks, Task{Patch: p, Remove: true})
		}
	}

	return tasks
}
