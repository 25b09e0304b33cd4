package membership

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/membership/inspect"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
)

// UndoResult is the result of Undo. It contains secrets.
type UndoResult struct {
	Result

	Difference *apply.Difference
	Backups    []string
}

// undoer gives a node back to kubelet.service, or ends an interrupted attempt. Keelson's config is
// untouched until the unit has passed probation, so going back to Keelson needs only a start of its kubelet.
type undoer struct {
	*shared
	UndoResult

	progress Progress
	journal  undoJournal

	old *inspect.Kubelet
	// probation is how long the unit's kubelet has to stay up.
	probation time.Duration
	// offline is set if the API server was unreachable before the undo.
	offline, wasReady bool
}

// undoJournal is undo.json. An agent that finds it finishes the undo if it is committed, and otherwise takes the node back.
type undoJournal struct {
	Committed bool `json:"committed"`
	// Keep lists the files that the unit's kubelet reads.
	Keep []string `json:"keep"`
}

func (u *undoer) journalFile() string { return filepath.Join(u.StateDir, "undo.json") }

func (u *undoer) writeJournal() error {
	data, _ := json.Marshal(u.journal) // plain values always encode
	_, err := fsutil.WriteFile(u.journalFile(), data, 0o600)

	return err
}

// Undo gives the node back to kubelet.service, or leaves it with Keelson. It needs no record of the adoption:
// it judges the unit and its files as they are now. ctx only limits the wait for the lock.
func (m *Member) Undo(ctx context.Context, dryRun bool, progress Progress) UndoResult {
	u := &undoer{shared: m.shared, progress: progress}

	if err := m.withLock(ctx, func(ctx context.Context) error { return u.run(ctx, dryRun) }); err != nil {
		u.Outcome, u.Message = cmp.Or(u.Outcome, apply.Refused), err.Error()
	}

	return u.UndoResult
}

func (u *undoer) run(ctx context.Context, dryRun bool) error {
	_, hasBase, _ := u.readConfig()

	switch pid, _ := u.Unit.MainPID(ctx); {
	case pid != 0 && !hasBase && u.neverLaunched():
		u.Outcome = apply.Unchanged

		return nil
	case dryRun:
		err := u.check(ctx)
		if err == nil {
			u.Outcome = apply.Planned

			if !u.Unit.Enabled() {
				u.warn(systemd.Kubelet + " is not enabled; the undo will make it start at boot")
			}
		}

		return err
	default:
		return u.finish(ctx, func() error { return u.try(ctx) })
	}
}

// try ends with a committed journal, or with an error.
func (u *undoer) try(ctx context.Context) error {
	if err := u.check(ctx); err != nil {
		return err
	} else if err := u.writeJournal(); err != nil {
		return err
	}

	u.Outcome = apply.Pending

	// The condition would report the stopped kubelet, and an agent that resumes the undo may have no connection to remove it.
	u.removeCondition(ctx, &u.Result)

	failure := u.switchToUnit(ctx)
	if failure == nil {
		return nil
	}

	u.Logger.Warn("the undo failed: " + failure.Error())

	if err := u.takeBack(ctx); err != nil {
		return fmt.Errorf("%w\nTaking the node back also failed: %w", failure, err)
	}

	if u.Outcome = apply.RolledBack; !nodestate.Until(ctx, u.State, probation.Deadline, func(s nodestate.Snapshot) bool { return s.Service.Healthy }) {
		u.warn("Keelson's kubelet is not healthy yet; see `keelson status`")
	}

	return failure
}

func (u *undoer) switchToUnit(ctx context.Context) error {
	u.progress("stop", "stopping Keelson's kubelet and starting "+systemd.Kubelet+"; the pods keep running")

	if err := u.stopKubelet(ctx); err != nil {
		return err
	}

	stopped := time.Now()

	if err := u.Unit.StartUntilReboot(ctx); err != nil {
		return err
	} else if err := u.Unit.Enable(ctx); err != nil {
		return err
	}

	u.progress("probation", "watching "+systemd.Kubelet+" for "+u.probation.String())

	if err := u.watchUnit(ctx, stopped); err != nil {
		return fmt.Errorf("%w; see `journalctl -u %s`", err, systemd.Kubelet)
	}

	u.journal.Committed = true

	return u.writeJournal()
}

// watchUnit returns nil once the unit's first process has served the Node for the whole probation.
func (u *undoer) watchUnit(ctx context.Context, since time.Time) error {
	const interval = 500 * time.Millisecond

	client := bootstrap.NewClient(u.old.Endpoint, u.old.CA, u.old.KeyPair)
	defer client.Close()

	first, _ := u.Unit.MainPID(ctx)
	deadline := clock.NewDeadline(since, probation.Deadline)

	for lastFault := time.Now(); clock.Sleep(ctx, interval); {
		fault := u.nodeFault(ctx, client, since)

		switch pid, err := u.Unit.MainPID(ctx); {
		case err != nil:
			return err
		case pid == 0 || pid != first:
			return errors.New("the kubelet of " + systemd.Kubelet + " exited")
		case fault != nil && deadline.Passed(time.Now(), clock.SlowdownOf(ctx)):
			return fault
		case fault != nil:
			lastFault = time.Now()
		case time.Since(lastFault) >= max(u.probation, time.Second):
			return nil
		}
	}

	return ctx.Err()
}

// nodeFault looks at the Lease first, because the Node stays Ready for a while without any kubelet.
func (u *undoer) nodeFault(ctx context.Context, client bootstrap.Client, since time.Time) error {
	if u.offline {
		return nil
	}

	var lease apiclient.Lease

	if err := client.Find(ctx, apiclient.LeasePath(u.Nodename), &lease); err != nil {
		return fmt.Errorf("read the Node's Lease: %w", err)
	} else if lease.Spec.RenewTime.Before(since) {
		return errors.New(systemd.Kubelet + " has not renewed the Node's Lease")
	}

	node, err := findNode(ctx, client, u.Nodename)
	if err == nil && u.wasReady && (node == nil || !isReady(node)) {
		return errors.New("the Node is no longer Ready")
	}

	return err
}

// takeBack may be repeated after any step.
func (u *undoer) takeBack(ctx context.Context) error {
	u.progress("rollback", "masking "+systemd.Kubelet+" and starting Keelson's kubelet again")
	u.Cluster.RestoreCondition()

	if err := u.Unit.StopAndMask(ctx); err != nil {
		return err
	} else if err := u.Unit.EndTrial(); err != nil {
		return err
	} else if err := u.Supervisor.Send(ctx, service.Start); err != nil {
		return err
	}

	u.Logger.Warn("the undo was rolled back; " + systemd.Kubelet + " is masked again")

	return fsutil.Remove(u.journalFile())
}

// finish calls before while no other change can run. If that succeeds, it clears the config, and lets the unit
// start at boot. That part may be repeated after any step.
func (u *undoer) finish(ctx context.Context, before func() error) error {
	backup := backupName("undo")

	err := u.clear(ctx, &u.Result, backup, u.patchPath(""), before, func() error {
		u.progress("clear", "backing up Keelson's config")

		return u.files.Release(u.journal.Keep)
	})
	if u.Backups = u.backupsNamed(backup); err != nil {
		return err
	} else if err := u.Unit.EndTrial(); err != nil {
		return err
	} else if err := u.Unit.Restore(ctx, true); err != nil {
		return err
	} else if err := fsutil.Remove(u.journalFile()); err != nil {
		return err
	}

	u.Outcome = apply.Applied
	u.Logger.Info("the adoption was undone; " + systemd.Kubelet + " runs the node")

	return nil
}

// resume ends the undo in the journal, if there is one.
func (u *undoer) resume(ctx context.Context) error {
	data, found, err := readJournal(u.journalFile())
	if !found {
		return err
	}

	// Whatever the journal said, the node can stay with Keelson as long as that has a config.
	if json.Unmarshal(data, &u.journal) != nil {
		_, hasBase, err := u.readConfig()
		u.journal = undoJournal{Committed: !hasBase && err == nil}
	}

	if !u.journal.Committed {
		return u.takeBack(ctx)
	}

	return u.finish(ctx, func() error { return nil })
}
