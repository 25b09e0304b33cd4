package membership

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
)

func (a *adopter) writeJournal(context.Context) (err error) {
	a.journal.UnitHadOwnFile = a.Unit.HasOwnFile()

	if a.journal.Files, err = a.files.Snapshot(); err != nil {
		return err
	}

	data, _ := json.Marshal(a.journal) // plain values always encode
	_, err = fsutil.WriteFile(a.journalFile(), data, 0o600)

	return err
}

func (a *adopter) stopUnit(ctx context.Context) error {
	a.progress("stop", "stopping and masking "+systemd.Kubelet+"; its pods keep running")

	return a.Unit.StopAndMask(ctx)
}

func (a *adopter) applyConfig(ctx context.Context) error {
	event, err := a.submit(ctx, false, a.progress)
	if err == nil && event.Outcome != apply.Applied {
		return errors.New(event.Message)
	}

	return err
}

// submit sends the config to the apply loop, on the condition that the node still has no revision.
func (a *adopter) submit(ctx context.Context, dryRun bool, progress Progress) (apply.Event, error) {
	request := applyRequest(a.Author, a.config)
	request.IfRevision, request.DryRun = new(uint64), dryRun
	request.Uninterruptible = !dryRun // an interrupted probation would roll the adoption back

	events, err := a.Changes.Submit(ctx, request)
	if err != nil {
		return apply.Event{}, err
	}

	return follow(ctx, events, "", progress)
}

// waitForReady adds what probation left out: the apply loop never saw this Node Ready, so it did not wait for that.
func (a *adopter) waitForReady(ctx context.Context) error {
	if a.wasReady && !nodestate.Until(ctx, a.State, probation.Deadline, func(s nodestate.Snapshot) bool { return s.Node.Ready }) {
		return errors.New("the Node is no longer Ready: " + nodestate.Read(ctx, a.State).Condition("Ready").Message)
	}

	return nil
}

func (a *adopter) clearConfig(ctx context.Context) error {
	return a.clear(ctx, backupName("adoption"), a.patchPath(adoptedPatch), func() error { return nil }, func() error { return a.files.Restore(a.journal.Files) })
}
