package rollout

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Report is what a node says of itself.
type Report struct {
	Node string `json:"node"`
	// Off is set once a node has opted out again.
	Off      bool   `json:"off,omitempty"`
	Revision uint64 `json:"revision"`
	Kubelet  string `json:"kubelet"`
	// Health is "healthy", "unhealthy" or "stopped".
	Health string `json:"health"`
	// Busy says why it takes no patch for now.
	Busy    string          `json:"busy,omitempty"`
	Patches map[string]Held `json:"patches,omitempty"`
	// Tasks names the patches that it has yet to take or drop.
	Tasks []string `json:"tasks,omitempty"`
}

// Held is a patch that a node has.
type Held struct {
	Digest string `json:"digest"`
	// Overridden names its settings that are not in effect.
	Overridden []string `json:"overridden,omitempty"`
}

// Failure is a task that a node does not try again.
type Failure struct {
	Task   string `json:"task"`
	Reason string `json:"reason"`
}

// NodeRecord is a node's ConfigMap. The node alone watches it, so it is also how that one node is woken.
type NodeRecord struct {
	// Version is 0 for a card that is not there.
	Version uint64
	Report  Report
	// Failures is keyed by patch. An administrator removes one to have it tried again.
	Failures map[string]Failure
	// Queues lists the patches that it waits for a turn at. Whoever takes one off calls the node.
	Queues []string
}

// A queue is a label, named by a digest since a patch's own name may be too long for one.
const queuePrefix = "waiting.keelson.dev/"

func queueLabel(patch string) string { return queuePrefix + Digest(patch) }

// WaitsFor reports whether the node is in a patch's queue.
func (c NodeRecord) WaitsFor(patch string) bool { return slices.Contains(c.Queues, queueLabel(patch)) }

// Join puts the node in a patch's queue.
func (c *NodeRecord) Join(patch string) {
	c.Queues = append(c.Queues, queueLabel(patch))
	slices.Sort(c.Queues)
}

// Failed returns why a task has failed, or "".
func (c NodeRecord) Failed(t Task) string {
	if failure := c.Failures[t.Name]; failure.Task == t.Key() {
		return failure.Reason
	}

	return ""
}

// ParseNodeRecord reads a ConfigMap's JSON. What is damaged reads as absent, and its node writes it anew.
func ParseNodeRecord(data []byte) NodeRecord {
	var found configMap

	_ = json.Unmarshal(data, &found)

	return found.card()
}

func (m configMap) card() (c NodeRecord) {
	c.Version, _ = strconv.ParseUint(m.Metadata.ResourceVersion, 10, 64)
	_, _ = json.Unmarshal([]byte(m.Data["report"]), &c.Report), json.Unmarshal([]byte(m.Data["failures"]), &c.Failures)
	c.Queues = slices.DeleteFunc(slices.Sorted(maps.Keys(m.Metadata.Labels)), func(key string) bool { return !strings.HasPrefix(key, queuePrefix) })

	return c
}

// Same ignores the version.
func (c NodeRecord) Same(other NodeRecord) bool {
	return text(c.Report) == text(other.Report) && maps.Equal(c.Failures, other.Failures) && slices.Equal(c.Queues, other.Queues)
}

// text encodes plain values, which cannot fail.
func text(value any) string {
	data, _ := json.Marshal(value)

	return string(data)
}
