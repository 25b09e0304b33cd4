package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cosi-project/runtime/pkg/safe"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// What is in this file only reads, and may be called from any goroutine.

func (l *Loop) planOn(ctx context.Context, r *revision) (plan.Plan, error) {
	facts, err := host.Facts(ctx, l.Host, r.config)
	facts.Kubelet = r.Kubelet

	return plan.Make(r.config, facts), err
}

// PlanActive plans the active revision on today's facts.
func (l *Loop) PlanActive(ctx context.Context) (*machineconfig.Config, plan.Plan, error) {
	active := l.active.Load()
	if active == nil {
		return nil, plan.Plan{}, errors.New("the node has no config yet")
	}

	planned, err := l.planOn(ctx, active)

	return active.config, planned, err
}

// hasSpec reports whether the active revision has a spec, or is about to get one.
func (l *Loop) hasSpec(ctx context.Context) bool {
	if _, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, l.State, k8s.KubeletSpecID); err == nil && l.active.Load() != nil {
		return true
	}

	_, planned, err := l.PlanActive(ctx)

	return err == nil && len(planned.Unmet) == 0
}

// sideOf takes the spec that the controllers have made of a revision, or else plans one.
func (l *Loop) sideOf(ctx context.Context, r *revision) plan.Side {
	if found, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, l.State, k8s.KubeletSpecID); err == nil && engine.RevisionOf(found) == r.Number {
		return plan.Side{Config: r.config, Spec: *found.TypedSpec()}
	}

	planned, _ := l.planOn(ctx, r) // facts that cannot be read have stand-ins

	return plan.Side{Config: r.config, Spec: planned.Spec}
}

// Compare plans two stored revisions on today's facts. With from 0, it takes the one that the
// other was made from, and returns its number.
func (l *Loop) Compare(ctx context.Context, from, to uint64) (*Difference, uint64, error) {
	after, err := l.read(to)
	if err != nil {
		return nil, 0, err
	}

	if from = cmp.Or(from, after.Base); from == 0 {
		return nil, 0, fmt.Errorf("revision %d is the node's first; name another to compare it with", to)
	}

	before, err := l.read(from)
	if err == nil {
		err = errors.Join(before.merge(), after.merge())
	}

	if err != nil {
		return nil, 0, err
	}

	return &Difference{From: l.sideOf(ctx, &before), To: l.sideOf(ctx, &after), Files: before.until(&after).Names()}, from, nil
}

// Drift says how the disk differs from what runs, if it does.
func (l *Loop) Drift(ctx context.Context) (files, kubelet string) {
	if pin := l.active.Load().pin(); pin.Source != "" && l.Kubelets.Superseded(ctx, pin) {
		kubelet = pin.Source + " has been replaced since it was pinned; `keelson apply` takes the new kubelet"
	}

	return l.differs(), kubelet
}

func (l *Loop) differs() string {
	good, s := l.good.Load(), l.staged.Load()
	if good == nil {
		return ""
	}

	found, _ := l.dir.Read()
	edits := good.Layers.Until(found)

	// During a trial the directory holds one revision or the other, by where the change came from.
	switch byHand := good.Layers.Until(s.without(found, good)); {
	case len(edits) > 0 && len(l.active.Load().files().Until(found)) == 0:
		return ""
	case len(byHand) > 0:
		return fmt.Sprintf("the files in %s differ from the active revision (%s); `keelson apply` tries them", l.ConfigDir, configdir.Short(byHand.Names()))
	case len(edits) > 0:
		return fmt.Sprintf("a staged change of %s waits for `keelson apply` or the next boot", configdir.Short(edits.Names()))
	case s.kubeletAfter(good) != good.Kubelet:
		return fmt.Sprintf("a staged change to kubelet %s waits for `keelson apply` or the next boot", s.Kubelet.Version)
	default:
		return ""
	}
}
