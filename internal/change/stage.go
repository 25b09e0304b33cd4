package change

import (
	"fmt"
	"slices"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/change/configdir"
	"github.com/keelson-project/keelson/resources/config"
)

// staged tells which edits in the config directory have been checked, and wait for the next apply or boot.
type staged struct {
	// Boot is the one that they wait through.
	Boot  string          `json:"boot"`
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
		Boot: boot, Edits: good.files().Until(c.revision.Layers), Kubelet: c.revision.Kubelet, Replaces: good.pin(),
		Force: c.Force, Author: c.Author, Unwritten: c.writes,
	}

	if err := c.store.writeStaged(s); err != nil {
		return fmt.Errorf("record the staged change: %w", err)
	}

	c.staged.Store(s)
	c.writeFiles()

	return nil
}

// takeStaged returns the files for a start or a reload to try.
func (c *change) takeStaged(found configdir.Files) configdir.Files {
	s, good := c.staged.Load(), c.good.Load()
	if s == nil {
		return found
	} else if s.Boot == c.Supervisor.BootID() {
		return s.without(found, good)
	}

	c.preferred = s.kubeletAfter(good)

	// What was forced is the staged change, and no edit beside it.
	if !slices.ContainsFunc(good.files().Until(found).Names(), func(name string) bool { return !s.heldIn(found).Touch(name) }) {
		c.Force, c.Author = s.Force, s.Author
	}

	return found
}

// spendStaged forgets a staged change that has had its turn. Its files stay, as if edited by hand.
func (c *change) spendStaged(tried bool) {
	s := c.staged.Load()
	if s == nil || len(s.Unwritten) > 0 {
		return
	}

	due := c.unattended() && s.Boot != c.Supervisor.BootID()
	if whole := c.Cause == Apply && (c.Config == nil || c.replacesAll()); due || whole && tried {
		c.logged("forget the staged change", c.store.writeStaged(nil))
		c.staged.Store(nil)
	}
}
