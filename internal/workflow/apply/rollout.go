package apply

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// clusterPrefix and a NodePatch's name make the name of its layer.
const clusterPrefix = "NodePatch/"

// Turn is what a rollout adds to a request.
type Turn struct {
	// SelectedLabels are those that any NodePatch selects on, and OwnLabels those that this one does.
	SelectedLabels, OwnLabels []string
	MayRestart                bool
	// Resumed is set if an earlier agent began this turn, and may have seen it fail.
	Resumed bool
}

// busy is a refusal that says nothing against the change.
type busy struct{ error }

func (b busy) Unwrap() error { return b.error }

// Standing is the node's good revision, as a rollout sees it.
type Standing struct {
	OptedIn  bool
	Revision uint64
	Kubelet  string
	// Busy says why the node takes no patch from the cluster now.
	Busy string

	loop *Loop
	good *revision
}

// Standing may be called from any goroutine, as may Preview and Patches.
func (l *Loop) Standing() Standing {
	good := l.good.Load()
	if good == nil {
		return Standing{Busy: "it has no config"}
	}

	s := Standing{OptedIn: good.config.Host.ClusterPatches, Revision: good.Number, Kubelet: good.Kubelet.Version, loop: l, good: good}

	switch {
	case l.Supervisor.Paused():
		s.Busy = "it is paused"
	case good.Stage != kept:
		s.Busy = "its own config has yet to be seen to work"
	case l.active.Load().number() != good.Number:
		s.Busy = "another change is on trial"
	}

	return s
}

// ClusterPatch is a NodePatch that a revision has.
type ClusterPatch struct {
	Name, Text string
	// Overridden names its settings that are not in effect.
	Overridden []string
}

// Patches lists the revision's patches from the cluster.
func (s Standing) Patches(ctx context.Context) (patches []ClusterPatch) {
	if s.good == nil || len(s.good.Cluster) == 0 {
		return nil
	}

	layers, facts := s.good.all(), s.loop.factsFor(ctx, s.good)
	final, _ := plan.SideOf(layers, facts)
	before, known := plan.SideOf(layers[:1], facts)

	for i, layer := range s.good.Cluster {
		patch := ClusterPatch{Name: strings.TrimPrefix(layer.Name, clusterPrefix), Text: string(layer.Data)}

		after, merges := plan.SideOf(layers[:i+2], facts)
		if known && merges {
			patch.Overridden = plan.Overridden(before, after, final)
		}

		patches, before, known = append(patches, patch), after, merges
	}

	return patches
}

// factsFor leaves what cannot be read to the plan's stand-ins.
func (l *Loop) factsFor(ctx context.Context, r *revision) plan.Facts {
	facts, _ := host.Facts(ctx, l.Host, r.config)
	facts.Kubelet = r.Kubelet

	return facts
}

// clusterLayers gives the patches from the cluster that a request leaves a revision with.
func (r Request) clusterLayers(good *revision) configdir.Files {
	if r.Cause != Rollout {
		return good.orZero().Cluster
	}

	return good.orZero().Cluster.With(configdir.Edit{Name: clusterPrefix + r.Patch.Name, Data: r.Patch.Data, Remove: r.Patch.Delete})
}

// Preview says whether a rollout's change needs a slot, or what the rules have against it.
// All nodes ask this at once, so it fetches nothing and runs no kubelet.
func (l *Loop) Preview(ctx context.Context, request Request) (needsSlot bool, _ error) {
	good := l.good.Load()
	if good == nil {
		return false, nil
	}

	r := revision{Layers: good.Layers, Cluster: request.clusterLayers(good), Kubelet: good.Kubelet}
	if err := r.merge(); err != nil {
		return false, err
	} else if err := l.guard(ctx, &r, request); err != nil {
		return false, err
	}

	// Only the new kubelet can say which rules hold.
	if plan.RunsImage(r.config) != plan.RunsImage(good.config) || plan.RunsImage(r.config) && r.config.Kubelet.Image != good.config.Kubelet.Image {
		return true, nil
	}

	planned := plan.Make(r.config, l.factsFor(ctx, &r))
	if err := planned.Problems.Err(); err != nil {
		return false, err
	}

	// A label restarts nothing, but may take a drain.
	before := l.sideOf(ctx, good)
	drains := request.Drain && !slices.Equal(before.Spec.Args, planned.Spec.Args)

	return drains || digestOf(before) != digestOf(plan.Side{Config: r.config, Spec: planned.Spec}), nil
}

// guard refuses patches from the cluster that reach what is the node's own. It also looks beneath
// the local patches, which may hide a trespass today and be gone tomorrow.
func (l *Loop) guard(ctx context.Context, r *revision, request Request) error {
	if len(r.Cluster) == 0 {
		return nil
	}

	// The host is asked about the node's own config only: a patch must not choose what is dialled.
	own := revision{Layers: r.Layers, Kubelet: r.Kubelet}
	if _ = own.merge(); own.config == nil { // a setting that is wrong is for the rules to report
		return reconcile.Invalid(errors.New("the local patches cannot be applied without those from the cluster; make them stand by themselves"))
	}

	facts := l.factsFor(ctx, &own)

	for _, local := range []configdir.Files{r.Layers[:1], r.Layers} {
		without, known := plan.SideOf(local, facts)

		for i := 0; known && i < len(r.Cluster); i++ {
			with, merges := plan.SideOf(slices.Concat(local[:1], r.Cluster[:i+1], local[1:]), facts)
			if !merges {
				continue
			}

			if err := plan.CheckClusterPatch(r.Cluster[i], without, with, request.guardedLabels(r.Cluster[i].Name)); err != nil {
				return reconcile.Invalid(err)
			}

			without = with
		}
	}

	return nil
}

// guardedLabels lays a clash between one patch's label and another's selector on whichever comes second.
func (r Request) guardedLabels(layer string) []string {
	switch {
	case r.Patch.Delete:
		return nil
	case layer == clusterPrefix+r.Patch.Name:
		return r.Rollout.SelectedLabels
	default:
		return r.Rollout.OwnLabels
	}
}

// optedIn asks the node's own files alone.
func optedIn(files configdir.Files) bool {
	own, _ := machineconfig.Load(files[0], files[1:]...)

	return own == nil || own.Host.ClusterPatches
}
