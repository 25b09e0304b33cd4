package store

import (
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/resources/config"
)

// Provisional is what is needed to judge a committed revision later, and to roll it back. A revision
// that is based on a provisional one inherits it.
type Provisional struct {
	// Fallback is the last revision that was not provisional, and Before is the node's identity under it.
	Fallback uint64          `json:"fallback"`
	Before   config.Identity `json:"before"`
	// Conditions has the Node's last known statuses, by type.
	Conditions map[string]string `json:"conditions,omitempty"`
	// Checks says which node checks have to pass.
	Checks map[string]bool `json:"checks,omitempty"`
	// Written names the files in the config directory that the agent has written since.
	Written []string `json:"written,omitempty"`
}

// WithWritten returns a copy that also has the files of these edits, or nil for nil.
func (p *Provisional) WithWritten(edits configdir.Edits) *Provisional {
	if p == nil {
		return nil
	}

	next := *p
	next.Written = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Written, edits.Names()))))

	return &next
}

// ReturnTo makes the fallback of the provisional revision the last good one. That lasts once RecordRollback has
// recorded the provisional revision. FinishWrites then restores the files that the agent wrote, but no manual edit.
func (s *Store) ReturnTo(fallback Revision) error {
	provisional := s.Good()
	onDisk, _ := s.Dir.Read()
	edits := xslices.Filter(onDisk.Diff(fallback.Layers), func(e configdir.Edit) bool { return slices.Contains(provisional.Provisional.Written, e.Name) })

	fallback.Unwritten, _ = configdir.Prepare(edits, onDisk, provisional.Layers, time.Now())

	s.uncommitted.Store(provisional)
	s.good.Store(&fallback)

	return s.Record(fallback)
}
