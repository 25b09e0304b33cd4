package preflight

import (
	"context"

	"github.com/cosi-project/runtime/pkg/safe"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Facts reads the host's facts for a revision. They are usable even with an error: a plan has
// placeholders for what could not be read.
func (k *Checker) Facts(ctx context.Context, r *store.Revision) (plan.Facts, error) {
	facts, err := host.Facts(ctx, k.Host, r.Config)
	facts.Kubelet = r.Kubelet

	return facts, err
}

// Plan plans a revision on the host's current facts.
func (k *Checker) Plan(ctx context.Context, r *store.Revision) (plan.Plan, error) {
	facts, err := k.Facts(ctx, r)

	return plan.Make(r.Config, facts), err
}

// Side returns a revision with the spec that the controllers have made from it, or else a planned one.
func (k *Checker) Side(ctx context.Context, r *store.Revision) plan.Side {
	if spec, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, k.State, k8s.KubeletSpecID); err == nil && engine.RevisionOf(spec) == r.Number {
		return plan.Side{Config: r.Config, Spec: *spec.TypedSpec()}
	}

	planned, _ := k.Plan(ctx, r)

	return plan.Side{Config: r.Config, Spec: planned.Spec}
}

// activeHasSpec reports whether the active revision has a spec, or is about to get one.
func (k *Checker) activeHasSpec(ctx context.Context) bool {
	active := k.Store.Active()
	if _, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, k.State, k8s.KubeletSpecID); err == nil || !active.Exists() {
		return active.Exists()
	}

	planned, err := k.Plan(ctx, active)

	return err == nil && len(planned.Unmet) == 0
}

// Digest returns the launch digest, or "" for a spec that no kubelet could run with.
func Digest(side plan.Side) string {
	if l, err := launch.New(side.Spec, plan.KubeletSecrets(side.Config), nil); err == nil {
		return l.Digest
	}

	return ""
}
