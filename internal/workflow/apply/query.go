package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// The methods in this file only read, and so do not wait for the loop.

// PlanActive plans the active revision on the host's current facts.
func (l *Loop) PlanActive(ctx context.Context) (*machineconfig.Config, plan.Plan, error) {
	active := l.store.Active()
	if !active.Exists() {
		return nil, plan.Plan{}, errors.New("the node has no config yet")
	}

	planned, err := l.checker.Plan(ctx, active)

	return active.Config, planned, err
}

// CheckHandover returns the reasons why another tool's kubelet could not take over from the last one.
func (l *Loop) CheckHandover(ctx context.Context, last, next *launch.Launch) (kubelet.Findings, error) {
	// Until it is confirmed, the supervisor is locked and would refuse to stop the kubelet.
	if active := l.store.Active(); active.Phase == store.Unconfirmed {
		return nil, errors.New(confirmHint(active.Number))
	}

	return l.checker.Handover(ctx, last, next)
}

// Compare plans two stored revisions on the host's current facts. If from is 0, it uses the revision
// that the other one was based on. It returns the number that it used.
func (l *Loop) Compare(ctx context.Context, from, to uint64) (*Difference, uint64, error) {
	after, err := l.store.Read(to)
	if err != nil {
		return nil, 0, err
	}

	if from = cmp.Or(from, after.Base); from == 0 {
		return nil, 0, fmt.Errorf("revision %d is the node's first; name another revision to compare it with", to)
	}

	before, err := l.store.Read(from)
	if err != nil {
		return nil, 0, err
	}

	fromSide, fromErr := l.side(ctx, &before)
	toSide, toErr := l.side(ctx, &after)

	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, 0, err
	}

	return &Difference{From: fromSide, To: toSide, Files: before.Diff(&after).Names()}, from, nil
}

// side plans a revision right after merging it, while its released config has most likely not been collected.
func (l *Loop) side(ctx context.Context, r *store.Revision) (plan.Side, error) {
	if err := r.Merge(); err != nil {
		return plan.Side{}, err
	}

	return l.checker.Side(ctx, r), nil
}

// Drift describes how the config directory and the installed kubelet differ from what runs, if they do.
func (l *Loop) Drift(ctx context.Context) (files, kubelet string) {
	active := l.store.Active()

	switch installed := l.installedKubelet(ctx, active.Config, active.Kubelet); {
	case installed.differs && active.Config.Host.KubeletVersion != "":
		kubelet = installed.versionWarning(active.Config)
	case installed.rolledBack != nil:
		kubelet = installed.rolledBackWarning()
	case installed.differs:
		kubelet = installed.source + " has been replaced since it was pinned; run `keelson apply` to use the new kubelet"
	}

	return filesDrift(l.store), kubelet
}

func filesDrift(revisions *store.Store) string {
	good, staged := revisions.Good(), revisions.Staged()
	if !good.Exists() {
		return ""
	}

	onDisk, _ := revisions.Dir.Read()

	switch edits, manual := good.Layers.Diff(onDisk), good.Layers.Diff(staged.Undo(onDisk, good)); {
	case len(edits) > 0 && len(revisions.Active().Layers.Diff(onDisk)) == 0:
		return "" // the directory holds the revision on probation
	case len(manual) > 0:
		return fmt.Sprintf("the files in %s differ from the active revision (%s); run `keelson apply` to apply them", revisions.Dir.Path, configdir.BaseNames(manual.Names()))
	case len(edits) > 0:
		return fmt.Sprintf("a staged change of %s waits for `keelson apply` or the next boot", configdir.BaseNames(edits.Names()))
	case revisions.StagedKubelet() != good.Kubelet:
		return fmt.Sprintf("a staged change to kubelet %s waits for `keelson apply` or the next boot", staged.Kubelet.Version)
	default:
		return ""
	}
}
