package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// PlanActive plans the active revision on the host's current facts.
func (l *Loop) PlanActive(ctx context.Context) (*machineconfig.Config, plan.Plan, error) {
	active := l.store.Active()
	if !active.Exists() {
		return nil, plan.Plan{}, errors.New("the node has no config yet")
	}

	planned, err := l.checker.Plan(ctx, active)

	return active.Config, planned, err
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
	if err == nil {
		err = errors.Join(before.Merge(), after.Merge())
	}

	if err != nil {
		return nil, 0, err
	}

	return &Difference{From: l.checker.Side(ctx, &before), To: l.checker.Side(ctx, &after), Files: before.Diff(&after).Names()}, from, nil
}

// Drift describes how the config directory and the installed kubelet differ from what runs, if they do.
func (l *Loop) Drift(ctx context.Context) (files, kubelet string) {
	if pin := l.store.Active().Kubelet; pin.Source != "" && l.Kubelets.Superseded(ctx, pin) {
		kubelet = pin.Source + " has been replaced since it was pinned; run `keelson apply` to use the new kubelet"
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
	case staged.KubeletAfter(good) != good.Kubelet:
		return fmt.Sprintf("a staged change to kubelet %s waits for `keelson apply` or the next boot", staged.Kubelet.Version)
	default:
		return ""
	}
}
