package store

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/resources/config"
)

// Staged lists edits in the config directory that have passed preflight, and wait for the next
// apply or boot. Its methods accept nil, which means that nothing is staged.
type Staged struct {
	// Boot is the ID of the boot in which they were staged. Restarts of the agent in that boot skip them.
	Boot string `json:"boot"`
	// After is the newest revision at that time. Rollbacks up to it do not count against the edits.
	After uint64          `json:"after"`
	Edits configdir.Edits `json:"edits,omitempty"`
	// Kubelet is the staged kubelet, and Replaces is the one that was running.
	Kubelet  config.Pin `json:"kubelet"`
	Replaces config.Pin `json:"replaces"`
	Force    bool       `json:"force,omitempty"`
	Author   string     `json:"author,omitempty"`
	// Unwritten is as in a Revision.
	Unwritten configdir.Edits `json:"unwritten,omitempty"`
}

// EditsIn returns the staged edits that have not been overwritten in the config directory.
func (s *Staged) EditsIn(onDisk configdir.Files) configdir.Edits {
	if s == nil {
		return nil
	}

	return xslices.Filter(s.Edits, onDisk.Has)
}

// KubeletAfter returns the staged kubelet, unless a later revision has changed the kubelet.
func (s *Staged) KubeletAfter(good *Revision) config.Pin {
	if s != nil && s.Replaces == good.Kubelet {
		return s.Kubelet
	}

	return good.Kubelet
}

// Undo returns the config directory as it would be with nothing staged.
func (s *Staged) Undo(onDisk configdir.Files, good *Revision) configdir.Files {
	return onDisk.With(xslices.Map(s.EditsIn(onDisk).Names(), good.Layers.Get)...)
}

func (s *Store) stagedFile() string { return filepath.Join(s.stateDir, "staged.json") }

// Staged returns the staged change, or nil.
func (s *Store) Staged() *Staged { return s.staged.Load() }

// LoadStaged reads the staged change, if there is one.
func (s *Store) LoadStaged() error {
	var staged Staged

	if err := readFile(s.stagedFile(), &staged); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}

	s.Dir.Rebase(nil, staged.Edits, staged.Unwritten)
	s.staged.Store(&staged)

	return nil
}

// Stage replaces the staged change. FinishWrites then writes its files.
func (s *Store) Stage(staged Staged) error {
	err := writeFile(s.Dir.Disk, s.stagedFile(), &staged)
	if err == nil {
		s.staged.Store(&staged)
	}

	return err
}

// Unstage forgets the staged change. Its files stay, and count as manual edits.
func (s *Store) Unstage() error {
	s.staged.Store(nil)

	return s.Dir.Disk.Remove(s.stagedFile())
}
