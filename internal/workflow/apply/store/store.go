// Package store keeps the revisions, the staged change and the results of ConfigPatches in the state directory.
//
// A crash at any point leaves the old revision or the new one, never a mixture: a revision is
// committed by a single write, which also lists the edits still to be made to the config directory.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/keelson-project/keelson/internal/controllers/configpatch"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// historyLimit bounds the history, and so also the number of pinned kubelets.
const historyLimit = 20

// Store belongs to one goroutine. Others may use only Dir, Good, Active, Staged, Read, PatchResults and
// the methods about kubelets, and must not modify what those return.
type Store struct {
	Dir     configdir.Dir
	History History
	// LastNumber is the highest revision number used so far. It never decreases.
	LastNumber uint64

	stateDir string
	// uncommitted is the running revision while that is not the good one: on probation, or unconfirmed.
	good, uncommitted atomic.Pointer[Revision]
	staged            atomic.Pointer[Staged]
	rolledBack        atomic.Pointer[[]RolledBackKubelet]
	patchResults      atomic.Pointer[configpatch.Results]
}

// New returns an empty store. Load, LoadStaged and LoadPatchResults fill it.
func New(stateDir string, configDir configdir.Dir) *Store {
	s := &Store{Dir: configDir, stateDir: stateDir}
	s.good.Store(&Revision{})
	s.patchResults.Store(&configpatch.Results{})
	s.setHistory(nil)

	return s
}

// Good returns the last good revision, which is the one that a rollback returns to. It is never nil.
func (s *Store) Good() *Revision { return s.good.Load() }

// Active returns the revision that runs. It is never nil.
func (s *Store) Active() *Revision { return cmp.Or(s.uncommitted.Load(), s.Good()) }

// SetActive notes, in memory only, which revision runs.
func (s *Store) SetActive(r Revision) {
	r.Config.Release() // the next candidate needs the room

	if r.Number == s.Good().Number {
		s.uncommitted.Store(nil)
	} else {
		s.uncommitted.Store(&r)
	}
}

func (s *Store) revisionsDir() string { return filepath.Join(s.stateDir, "revisions") }

func (s *Store) file(number uint64) string {
	return filepath.Join(s.revisionsDir(), fmt.Sprintf("%06d.json", number))
}

// Load reads the history and finds the last good revision. It passes each revision to visit, newest first.
func (s *Store) Load(visit func(Revision)) error {
	entries, err := os.ReadDir(s.revisionsDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("list the revisions: %w", err)
	}

	var numbers []uint64

	for _, entry := range entries {
		if number, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), ".json"), 10, 32); err == nil {
			numbers = append(numbers, number)
		}
	}

	slices.Sort(numbers)

	for _, number := range slices.Backward(numbers) {
		r, err := s.Read(number)
		if err == nil && !s.Good().Exists() && r.Phase != RolledBack {
			err = r.Merge()
		}

		if err != nil {
			r = Revision{Number: number, Phase: Damaged, Reason: err.Error(), Kubelet: r.Kubelet}
		} else if !s.Good().Exists() && (r.Phase == Kept || r.Phase == Unverified) {
			s.good.Store(&r)
		}

		s.remember(r)
		visit(r)
	}

	return nil
}

// Read returns a stored revision with its files, not yet merged.
func (s *Store) Read(number uint64) (r Revision, _ error) {
	switch err := readFile(s.file(number), &r); {
	case errors.Is(err, fs.ErrNotExist):
		return r, fmt.Errorf("there is no revision %d; `keelson history` lists them", number)
	case err != nil:
		return r, err
	case r.Number != number || len(r.Layers) == 0:
		return r, fmt.Errorf("%s is damaged", s.file(number))
	}

	s.Dir.Rebase(r.Layers, r.Unwritten)

	return r, nil
}

// with returns a copy of the history that has r added, or replaced.
func (h History) with(r Revision) History {
	r.Layers, r.NodePatches, r.ConfigPatches, r.Unwritten, r.Config = nil, nil, nil, nil, nil

	h = append(slices.DeleteFunc(slices.Clone(h), func(old Revision) bool { return old.Number == r.Number }), r)
	slices.SortFunc(h, func(a, b Revision) int { return cmp.Compare(a.Number, b.Number) })

	return h
}

func (s *Store) setHistory(h History) {
	s.History = h
	s.rolledBack.Store(new(h.rolledBackKubelets()))
}

func (s *Store) remember(r Revision) {
	s.LastNumber = max(s.LastNumber, r.Number)
	s.setHistory(s.History.with(r))
}

// Record stores a new revision, or a revision's new phase.
func (s *Store) Record(r Revision) error {
	r.RolledBackKubelets = s.History.with(r).rolledBackKubelets()

	if err := writeFile(s.Dir.Disk, s.file(r.Number), &r); err != nil {
		return fmt.Errorf("record the revision: %w", err)
	}

	s.remember(r)

	return nil
}

// Commit records r and makes it the last good revision. FinishWrites then writes its files.
func (s *Store) Commit(r Revision) error {
	err := s.Record(r)
	if err == nil {
		s.good.Store(&r)
		s.uncommitted.Store(nil)
	}

	return err
}

// MarkVerified records that the last good revision works. That holds in memory even if the write
// fails: the next start then only repeats the probation.
func (s *Store) MarkVerified() error {
	verified := *s.Good()
	verified.Phase, verified.Provisional = Kept, nil
	s.good.Store(&verified)

	return s.Record(verified)
}

// RecordRollback records a revision whose phase has become RolledBack. The rollback holds even if
// the write fails: the next start rolls back a revision that it finds on probation. It would resume
// an unconfirmed one, so that file is removed.
func (s *Store) RecordRollback(r Revision) error {
	err := s.Record(r)
	if err == nil {
		return nil
	} else if s.Active().Phase == Unconfirmed {
		err = errors.Join(err, s.Dir.Disk.Remove(s.file(r.Number)))
	}

	s.remember(r)

	return err
}

// FinishWrites makes the edits to the config directory that have been recorded but not yet made.
func (s *Store) FinishWrites() error {
	if good := *s.Good(); len(good.Unwritten) > 0 {
		if err := s.Dir.Write(good.Unwritten); err != nil {
			return err
		}

		good.Unwritten = nil
		if err := s.Commit(good); err != nil {
			return err
		}
	}

	if s.Staged() == nil || len(s.Staged().Unwritten) == 0 {
		return nil
	}

	staged := *s.Staged()
	if err := s.Dir.Write(staged.Unwritten); err != nil {
		return err
	}

	staged.Unwritten = nil

	return s.Stage(staged)
}

// Trim removes the oldest revisions beyond the limit, but never the last good one or its fallback.
func (s *Store) Trim() (removed []uint64, err error) {
	needed := []uint64{s.Good().Number, cmp.Or(s.Good().Provisional, &Provisional{}).Fallback}

	for len(s.History) > historyLimit {
		i := slices.IndexFunc(s.History, func(r Revision) bool { return !slices.Contains(needed, r.Number) })
		removed = append(removed, s.History[i].Number)
		err = errors.Join(err, s.Dir.Disk.Remove(s.file(s.History[i].Number)))
		s.History = slices.Delete(s.History, i, i+1)
	}

	return removed, err
}

// Clear moves all records to a backup directory. It keeps LastNumber, so that a resource left over
// from an old revision cannot be mistaken for part of a new one.
func (s *Store) Clear(backupDir string) error {
	if err := fsutil.MoveToBackup(backupDir, s.stagedFile(), s.patchResultsFile(), s.revisionsDir()); err != nil {
		return err
	}

	s.setHistory(nil)
	s.uncommitted.Store(nil)
	s.good.Store(&Revision{})
	s.staged.Store(nil)
	s.patchResults.Store(&configpatch.Results{})

	return nil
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
