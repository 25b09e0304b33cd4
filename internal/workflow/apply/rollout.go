package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

// nodePatchPrefix, followed by a NodePatch's name, is the name of its layer.
const nodePatchPrefix = "NodePatch/"

// RolloutOptions are the part of a request that is specific to the cause Rollout.
type RolloutOptions struct {
	// SelectedLabels are those that any NodePatch selects on, and OwnLabels those that this one does.
	SelectedLabels, OwnLabels []string
	MayRestart                bool
	// Resumed is set if an earlier agent started this change, and may have seen it fail.
	Resumed bool
}

// RolloutStatus is what a rollout needs to know about the last good revision.
type RolloutStatus struct {
	// Report has its Revision, Kubelet and Busy set.
	rollout.Report

	OptedIn bool

	checker *preflight.Checker
	good    *store.Revision
}

// RolloutStatus returns the node's current status for rollouts.
func (l *Loop) RolloutStatus() RolloutStatus {
	good := l.store.Good()
	s := RolloutStatus{OptedIn: good.Exists() && good.Config.Host.ClusterPatches, checker: l.checker, good: good}
	s.Revision, s.Kubelet = good.Number, good.Kubelet.Version

	switch {
	case !good.Exists():
		s.Busy = "it has no config"
	case l.Supervisor.Paused():
		s.Busy = "it is paused"
	case good.Phase != store.Kept:
		s.Busy = "its own config has not passed probation yet"
	case l.store.Active().Number != good.Number:
		s.Busy = "another change is in progress"
	}

	return s
}

// Patches returns the revision's NodePatches by name.
func (s RolloutStatus) Patches(ctx context.Context) map[string]rollout.AppliedPatch {
	if len(s.good.NodePatches) == 0 {
		return nil
	}

	layers, patches := s.good.AllLayers(), map[string]rollout.AppliedPatch{}
	facts, _ := s.checker.Facts(ctx, s.good)
	final, _ := plan.SideOf(layers, facts)
	before, known := plan.SideOf(layers[:1], facts)

	for i, layer := range s.good.NodePatches {
		patch := rollout.AppliedPatch{Digest: rollout.Digest(string(layer.Data))}

		after, merges := plan.SideOf(layers[:i+2], facts)
		if known && merges {
			patch.Overridden = plan.Overridden(before, after, final)
		}

		patches[strings.TrimPrefix(layer.Name, nodePatchPrefix)] = patch
		before, known = after, merges
	}

	return patches
}

// Preview reports whether a rollout's change needs a slot, or why the config rules refuse it.
// All nodes call it at the same time, so it fetches nothing and runs no kubelet.
func (l *Loop) Preview(ctx context.Context, request Request) (needsSlot bool, _ error) {
	good := l.store.Good()
	if !good.Exists() {
		return false, nil
	}

	r := store.Revision{Layers: good.Layers, NodePatches: request.nodePatches(good), Kubelet: good.Kubelet}
	if err := r.Merge(); err != nil {
		return false, err
	} else if err := l.checker.CheckNodePatches(ctx, &r, request.protectedLabels); err != nil {
		return false, err
	}

	// The rules depend on the kubelet's version, which is unknown until the new one is fetched.
	if plan.RunsImage(r.Config) != plan.RunsImage(good.Config) || plan.RunsImage(r.Config) && r.Config.Kubelet.Image != good.Config.Kubelet.Image {
		return true, nil
	}

	planned, _ := l.checker.Plan(ctx, &r)
	if err := planned.Problems.Err(); err != nil {
		return false, err
	}

	// A label restarts nothing, but may need a drain.
	before := l.checker.Side(ctx, good)
	drains := request.Drain && !slices.Equal(before.Spec.Args, planned.Spec.Args)

	return drains || preflight.Digest(before) != preflight.Digest(plan.Side{Config: r.Config, Spec: planned.Spec}), nil
}

// nodePatches returns the NodePatches that a revision has after the request.
func (r Request) nodePatches(good *store.Revision) configdir.Files {
	if r.Cause != Rollout {
		return good.NodePatches
	}

	return good.NodePatches.With(configdir.Edit{Name: nodePatchPrefix + r.Patch.Name, Data: r.Patch.Data, Remove: r.Patch.Delete})
}

// protectedLabels returns the labels that a layer may not change. If one NodePatch sets a label that
// another selects on, the one that arrives second is refused.
func (r Request) protectedLabels(layer string) []string {
	switch {
	case r.Patch.Delete:
		return nil
	case layer == nodePatchPrefix+r.Patch.Name:
		return r.Rollout.SelectedLabels
	default:
		return r.Rollout.OwnLabels
	}
}

// optedIn reports whether the node's local files allow NodePatches.
func optedIn(files configdir.Files) bool {
	local, _ := files.Load()

	return local == nil || local.Host.ClusterPatches
}
