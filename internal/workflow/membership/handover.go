package membership

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
)

// journal is stored from before the first write of an adoption until it has succeeded or been undone.
// An agent that finds one undoes the adoption. There are never two kubelets, since Keelson has a config
// only while the unit is masked.
type journal struct {
	UnitHadOwnFile bool           `json:"unitHadOwnFile"`
	Files          files.Snapshot `json:"files"`
}

func (m *Member) journalFile() string { return filepath.Join(m.StateDir, "adoption.json") }

// takeOver ends in one kubelet or the other.
func (a *adoption) takeOver(ctx context.Context) error {
	snapshot, err := a.Supervisor.Files.Snapshot()
	if err != nil {
		return err
	}

	data, _ := json.Marshal(journal{systemd.HasOwnFile(), snapshot}) // plain values
	if _, err := fsutil.WriteFile(a.journalFile(), data, 0o600); err != nil {
		return err
	}

	failure := a.replace(ctx)
	if failure == nil {
		failure = fsutil.Remove(a.journalFile())
	}

	if failure == nil {
		a.Outcome = apply.Applied
		a.Logger.Info("adopted the node " + a.Nodename + "; " + systemd.Kubelet + " is masked")

		return nil
	}

	a.Logger.Warn("the adoption failed: " + failure.Error())
	a.progress("rollback", "starting "+systemd.Kubelet+" again")

	if err := a.giveBack(ctx); err != nil {
		a.Outcome = apply.Pending

		return fmt.Errorf("%w\nThen this failed too: %w", failure, err)
	}

	a.Outcome = apply.RolledBack

	return failure
}

func (a *adoption) replace(ctx context.Context) error {
	a.progress("stop", "stopping and masking "+systemd.Kubelet+"; its pods keep running")

	if err := systemd.Retire(ctx); err != nil {
		return err
	} else if err := a.Supervisor.Files.TakeIdentity(a.old.credential, time.Now()); err != nil {
		return err
	}

	request := a.proposal.request(a.Author)
	request.IfRevision = new(uint64)

	if event, err := a.submit(ctx, request, a.progress); err != nil {
		return err
	} else if event.Outcome != apply.Applied {
		return errors.New(event.Message)
	}

	// The loop has never seen this Node Ready, so it has not waited for that.
	ready := func(s nodestate.Snapshot) bool { return s.Node.Ready || !a.wasReady }
	nodestate.Until(ctx, a.State, probation.Deadline, ready)

	if s := nodestate.Read(ctx, a.State); !ready(s) {
		return errors.New("the Node is no longer Ready: " + s.Condition("Ready").Message)
	}

	return nil
}

// giveBack undoes the adoption in the journal, if there is one. It may be repeated after any step.
func (m *Member) giveBack(ctx context.Context) error {
	var j journal

	data, err := os.ReadFile(m.journalFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err = errors.Join(err, json.Unmarshal(data, &j)); err != nil {
		return fmt.Errorf("read %s: %w; see that one kubelet runs, and remove the file", m.journalFile(), err)
	}

	label := asideLabel("adoption")

	if err := m.clear(ctx, label, []string{m.patchPath(adoptedPatch)}, func() error { return m.Supervisor.Files.Restore(j.Files) }); err != nil {
		return err
	} else if err := systemd.Restore(ctx, j.UnitHadOwnFile); err != nil {
		return err
	}

	m.Logger.Warn("the adoption is undone, and " + systemd.Kubelet + " runs again")

	return fsutil.Remove(m.journalFile())
}
