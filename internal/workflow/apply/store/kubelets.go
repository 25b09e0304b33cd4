package store

import (
	"slices"

	"github.com/keelson-project/keelson/resources/config"
)

// CauseRollback is the cause of a revision that `keelson rollback` made.
const CauseRollback = "rollback"

// RolledBackKubelet is a kubelet that a rollback has replaced, and that no good revision has run since.
type RolledBackKubelet struct {
	Kubelet config.Pin `json:"kubelet"`
	// Revision is the last one that failed with it, or that an operator made to undo it.
	Revision uint64 `json:"revision"`
}

// is ignores the source: a pinned kubelet is named after its content.
func (k RolledBackKubelet) is(pin config.Pin) bool {
	return k.Kubelet.Binary == pin.Binary && k.Kubelet.Image == pin.Image
}

// rolledBackKubelets replays the history. It does not rely on the lists in the records alone, because
// the first release wrote none.
func (h History) rolledBackKubelets() (all []RolledBackKubelet) {
	var running config.Pin

	add := func(next RolledBackKubelet) {
		if i := slices.IndexFunc(all, func(k RolledBackKubelet) bool { return k.is(next.Kubelet) }); i < 0 {
			all = append(all, next)
		} else {
			all[i].Revision = max(all[i].Revision, next.Revision)
		}
	}

	for _, r := range h {
		for _, recorded := range r.RolledBackKubelets {
			add(recorded)
		}

		switch good, known := r.Phase == Kept || r.Phase == Unverified, running.Source != ""; {
		case r.Phase == RolledBack && known:
			add(RolledBackKubelet{r.Kubelet, r.Number})
		case good && known && r.Cause == CauseRollback:
			add(RolledBackKubelet{running, r.Number})

			running = r.Kubelet
		case good:
			running = r.Kubelet
		}

		all = slices.DeleteFunc(all, func(k RolledBackKubelet) bool { return k.is(running) })
	}

	return all
}

// RolledBackKubelets returns the kubelets that must not run again unless someone asks for that.
func (s *Store) RolledBackKubelets() []RolledBackKubelet { return *s.rolledBack.Load() }

// StagedKubelet returns the staged kubelet. It returns that of the last good revision if none is staged,
// or if a later revision has changed the kubelet or rolled the staged one back.
func (s *Store) StagedKubelet() config.Pin {
	staged, good := s.Staged(), s.Good()
	if staged == nil || staged.Replaces != good.Kubelet ||
		slices.ContainsFunc(s.RolledBackKubelets(), func(k RolledBackKubelet) bool { return k.is(staged.Kubelet) && k.Revision > staged.After }) {
		return good.Kubelet
	}

	return staged.Kubelet
}
