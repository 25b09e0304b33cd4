package apply

import (
	"fmt"

	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

// stage writes a change's files without activating them. A start or reload in any other boot applies them.
func (r *changeRunner) stage(c *change, bootID string) error {
	good := r.store.Good()

	if err := r.store.Stage(store.Staged{
		Boot: bootID, After: r.store.LastNumber, Edits: good.Layers.Diff(c.revision.Layers), Unwritten: c.revision.Unwritten,
		Kubelet: c.revision.Kubelet, Replaces: good.Kubelet, Force: c.Force, Author: c.Author,
	}); err != nil {
		return fmt.Errorf("record the staged change: %w", err)
	}

	c.finishWrites(r.store)

	return nil
}

// unstage forgets the staged change if c has tried or replaced it.
func (r *changeRunner) unstage(c *change, outcome Outcome) {
	staged := r.store.Staged()
	if staged == nil || len(staged.Unwritten) > 0 {
		return
	}

	wholeConfig := c.Cause == Apply && (c.Config == nil || c.replacesAll())
	if c.unattended() && staged.Boot != r.Supervisor.BootID() || wholeConfig && outcome != Refused {
		r.report.logError("remove the record of the staged change", r.store.Unstage())
	}

	// The rest of the config directory has not been applied yet.
	if c.fromStaged && r.queue.next == nil && (outcome == Applied || outcome == Unchanged) {
		r.serveNext(Reload)
	}
}
