package apply

import (
	"fmt"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/resources/config"
)

// staged tells which edits in the config directory have been checked, and wait for the next apply or boot.
type staged struct {
	// Boot is the one that they wait through.
	Boot string `json:"boot"`
	// After is the last revision before them: what failed until then does not count against them.
	After uint64          `json:"after"`
	Edits configdir.Edits `json:"edits,omitempty"`
	// Kubelet is to take the place of Replaces.
	Kubelet  config.Pin `json:"kubelet"`
	Replaces config.Pin `json:"replaces"`
	Force    bool       `json:"force,omitempty"`
	Author   string     `json:"author,omitempty"`
	// Unwritten is as in a revision.
	Unwritten configdir.Edits `json:"unwritten,omitempty"`
}

// heldIn returns the edits that nobody has written over since.
func (s *staged) heldIn(found configdir.Files) configdir.Edits {
	if s == nil {
		return nil
	}

	return xslices.Filter(s.Edits, found.Has)
}

// kubeletAfter is the staged kubelet, unless a later change has chosen another.
func (s *staged) kubeletAfter(good *revision) config.Pin {
	if s != nil && s.Replaces == good.pin() {
		return s.Kubelet
	}

	return good.pin()
}

// without gives the directory as it would be with nothing staged.
func (s *staged) without(found configdir.Files, good *revision) configdir.Files {
	return found.With(xslices.Map(s.heldIn(found).Names(), good.files().Get)...)
}

// stage writes the change's files, for a start or reload in any boot but this one to take.
func (c *change) stage(boot string) error {
	good := c.good.Load()
	s := &staged{
		Boot: boot, After: c.lastNumber, Edits: good.files().Until(c.revision.Layers), Kubelet: c.revision.Kubelet, Replaces: good.pin(),
		Force: c.Force, Author: c.Author, Unwritten: c.writes,
	}

	if err := c.store.writeStaged(s); err != nil {
		return fmt.Errorf("record the staged change: %w", err)
	}

	c.staged.Store(s)
	c.writeFiles()

	return nil
}

// takeStaged returns the files for a start or a reload to try. A boot tries what was staged by
// itself, as that is what was checked, and perhaps forced.
func (c *change) takeStaged(found configdir.Files) configdir.Files {
	switch s, good := c.staged.Load(), c.good.Load(); {
	case s != nil && s.Boot == c.Supervisor.BootID():
		return s.without(found, good)
	case s == nil || s.Boot == "" || good == nil || c.Cause != Start:
		return found
	default:
		c.takesStaged, c.preferred, c.Force, c.Author = true, s.kubeletAfter(good), s.Force, s.Author

		return good.Layers.With(s.heldIn(found)...)
	}
}

// spendStaged forgets a staged change that has had its turn. Its files stay, as if edited by hand.
func (c *change) spendStaged(outcome Outcome) {
	s := c.staged.Load()
	if s == nil || len(s.Unwritten) > 0 {
		return
	}

	due := c.unattended() && s.Boot != c.Supervisor.BootID()
	if whole := c.Cause == Apply && (c.Config == nil || c.replacesAll()); due || whole && outcome != Refused {
		c.logged("forget the staged change", c.store.writeStaged(nil))
		c.staged.Store(nil)
	}

	// The rest of the directory has yet to be tried.
	if c.takesStaged && c.next == nil && (outcome == Applied || outcome == Unchanged) {
		c.next = c.newChange(Request{Cause: Reload})
	}
}
