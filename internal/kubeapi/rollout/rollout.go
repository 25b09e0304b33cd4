package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Lease is how long a slot is held without word from its node. Nodes' clocks have to agree well within it.
const Lease = time.Minute

// Rollout is the record of one NodePatch's turns.
type Rollout struct {
	Patch      string `json:"patch"`
	Generation string `json:"generation"`
	// MaxUnavailable and Drain are the NodePatch's, and outlast it for its removal.
	MaxUnavailable int  `json:"maxUnavailable"`
	Drain          bool `json:"drain,omitempty"`
	// Proven is set once a kubelet has restarted well. Until then there is one slot.
	Proven bool `json:"proven,omitempty"`
	// Slots has the nodes whose turn it is, and when each one's lease ends.
	Slots map[string]time.Time `json:"slots,omitempty"`
	// Turns counts the slots that have been taken.
	Turns int   `json:"turns,omitempty"`
	Halt  *Halt `json:"halt,omitempty"`
}

// Halt is why a generation goes no further.
type Halt struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Follow brings the record up to a NodePatch. A new generation forgets the last one's failures,
// but not the nodes that are still at work on it.
func (r *Rollout) Follow(p Patch, now time.Time) {
	if r.Generation != p.Generation {
		r.Patch, r.Generation, r.Proven = p.Name, p.Generation, false
		r.Resume(now)
	}

	// A node may not have seen a deleted one's last pace.
	if p.MaxUnavailable > 0 {
		r.MaxUnavailable, r.Drain = p.MaxUnavailable, p.Drain
	}
}

// Resume lifts a halt, and frees the slots of nodes that have vanished.
func (r *Rollout) Resume(now time.Time) {
	r.Halt = nil
	maps.DeleteFunc(r.Slots, func(_ string, ends time.Time) bool { return ends.Before(now) })
}

// Halted needs nobody to notice that a node has vanished: whoever reads the record sees it.
func (r *Rollout) Halted(now time.Time) *Halt {
	for _, node := range slices.Sorted(maps.Keys(r.Slots)) {
		if ends := r.Slots[node]; r.Halt == nil && ends.Before(now) {
			return &Halt{node, fmt.Sprintf("it took a slot, and has been silent since %s", ends.Add(-Lease).UTC().Format(time.RFC3339))}
		}
	}

	return r.Halt
}

// HasRoom reports whether another node may restart its kubelet.
func (r *Rollout) HasRoom(now time.Time) bool {
	return r.Halted(now) == nil && (len(r.Slots) == 0 || r.Proven && len(r.Slots) < r.MaxUnavailable)
}

// Holds reports whether it is a node's turn.
func (r *Rollout) Holds(node string) bool {
	_, holds := r.Slots[node]

	return holds
}

// Hold takes a slot, or renews its lease.
func (r *Rollout) Hold(node string, now time.Time) {
	if r.Slots == nil {
		r.Slots = map[string]time.Time{}
	}

	if !r.Holds(node) {
		r.Turns++
	}

	r.Slots[node] = now.Add(Lease).UTC().Truncate(time.Second)
}

// Result is how a node's turn ended. The zero value gives a slot back unused.
type Result struct {
	Generation string
	Restarted  bool
	Failure    string
}

// Finish ends a node's turn, and reports whether that halts the rollout.
func (r *Rollout) Finish(node string, result Result) (halts bool) {
	delete(r.Slots, node)

	if result.Generation != r.Generation {
		return false
	}

	r.Proven = r.Proven || result.Restarted && result.Failure == ""
	if halts = result.Failure != "" && r.Halt == nil; halts {
		r.Halt = &Halt{node, result.Failure}
	}

	return halts
}
