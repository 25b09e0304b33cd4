// Package rollout is what nodes and administrators share to roll a NodePatch out: the resource, the
// records in the cluster, and the rules for taking turns. There is no server of ours; the API
// server stores the records, and its compare-and-swap arbitrates. docs/fleets.md has the protocol.
package rollout

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// PatchesPath is where the API server has the NodePatches.
const PatchesPath = "/apis/keelson.dev/v1alpha1/nodepatches"

// largestPatch is small because every node watches every NodePatch, and stores it with each revision.
const largestPatch = 64 << 10

// Patch is a NodePatch, or the trace of one that has been deleted.
type Patch struct {
	Name, UID string
	// Generation changes with what nodes are to do, and not with the pace.
	Generation     string
	Text           string
	MaxUnavailable int
	Paused, Drain  bool
	Deleted        bool
	// Fault is set if no node can take it.
	Fault string

	selector labels.Selector
}

// Digest names a patch's text.
func Digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// Deleted stands for a NodePatch that is gone.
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
		p.Text, p.selector, p.Fault = "", nil, fmt.Sprintf("spec.nodeSelector: %v; write it with matchLabels or matchExpressions, or as {} for all nodes", err)
	case len(p.Text) > largestPatch:
		p.Text, p.Fault = "", fmt.Sprintf("spec.patch has %d bytes, and the limit is %d; make it smaller", len(p.Text), largestPatch)
	}

	return p
}

// parseSelector is strict: were a mistyped field dropped, what is left would select every node.
func parseSelector(data []byte) (labels.Selector, error) {
	var selector metav1.LabelSelector

	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()

	if err := decoder.Decode(&selector); err != nil {
		return nil, err
	}

	return metav1.LabelSelectorAsSelector(&selector)
}

// Selects is true of every node for a selector that cannot be read, so that one of them reports it.
func (p Patch) Selects(node map[string]string) bool {
	return p.selector == nil || p.selector.Matches(labels.Set(node))
}

// Patches holds NodePatches by name.
type Patches map[string]Patch

// Get also gives one that is gone.
func (all Patches) Get(name string) Patch {
	if p, ok := all[name]; ok {
		return p
	}

	return Deleted(name)
}

// SelectedLabels lists the labels that any of them selects on.
func (all Patches) SelectedLabels() []string {
	keys := map[string]bool{}

	for _, p := range all {
		if p.selector != nil {
			requirements, _ := p.selector.Requirements()
			for _, requirement := range requirements {
				keys[requirement.Key()] = true
			}
		}
	}

	return slices.Sorted(maps.Keys(keys))
}

// Task is a node's part in a rollout: to take a patch, or to drop it.
type Task struct {
	Patch

	Remove bool
}

// Key tells a task from the others that a NodePatch has set.
func (t Task) Key() string { return fmt.Sprint(t.Generation, " ", t.Remove) }

// Tasks lists, in name order, what a node with these labels has yet to do.
func (all Patches) Tasks(node map[string]string, held map[string]Held) []Task {
	var tasks []Task

	for _, name := range names(all, held) {
		p := all.Get(name)

		switch has, holds := held[name]; {
		case p.Selects(node) && (p.Fault != "" || has.Digest != Digest(p.Text)):
			tasks = append(tasks, Task{Patch: p})
		case !p.Selects(node) && holds:
			tasks = append(tasks, Task{Patch: p, Remove: true})
		}
	}

	return tasks
}

func names[A, B any](a map[string]A, b map[string]B) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}
