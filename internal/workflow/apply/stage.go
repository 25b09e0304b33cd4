package apply

import (
	"fmt"

	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

// stage writes a change's files without activating them. A start or reload in any other boot applies them.
func (a *applier) stage(c *change, bootID string) error {
	good := a.store.Good()

	if err := a.store.Stage(store.Staged{
		Boot: bootID, After: a.store.LastNumber, Edits: good.Layers.Diff(c.revision.Layers), Unwritten: c.revision.Unwritten,
		Kubelet: c.revision.Kubelet, Replaces: good.Kubelet, Force: c.Force, Author: c.Author,
	}); err != nil {
		return fmt.Errorf("record the staged change: %w", err)
	}

	c.finishWrites(a.store)

	return nil
}

// unstage forgets the staged change if c has tried or replaced it.
func (a *applier) unstage(c *change, outcome Outcome) {
	staged := a.store.Staged()
	if staged == nil || len(staged.Unwritten) > 0 {
		return
	}

	wholeConfig := c.Cause == Apply && (c.Config == nil || c.replacesAll())
	if c.unattended() && staged.Boot != a.Supervisor.BootID() || wholeConfig && outcome != Refused {
		a.report.logError("remove the record of the staged change", a.store.Unstage())
	}

	// The rest of the config directory has not been applied yet.
	if c.fromStaged && a.queue.next == nil && (outcome == Applied || outcome == Unchanged) {
		a.queue.next = &job{change: newChange(Request{Cause: Reload}, a.store)}
	}
}
