package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Survey is the fleet at one moment. Its JSON is what `keelson cluster status` prints.
type Survey struct {
	Nodes    []NodeSurvey    `json:"nodes"`
	Rollouts []RolloutSurvey `json:"rollouts"`
}

// NodeSurvey is one Node. All but its name, status and kubelet are empty unless it has opted in.
type NodeSurvey struct {
	Name     string `json:"name"`
	Status   string `json:"status"`
	Kubelet  string `json:"kubelet"`
	OptedIn  bool   `json:"optedIn"`
	Revision uint64 `json:"revision,omitempty"`
	Health   string `json:"health,omitempty"`
	Patches  []Part `json:"patches,omitempty"`
}

// Part is a node's part in a rollout.
type Part struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Reason says why it has failed or has to wait.
	Reason string `json:"reason,omitempty"`
	// NotInEffect names the settings that something later overrides.
	NotInEffect []string `json:"notInEffect,omitempty"`
}

// RolloutSurvey is one NodePatch, or the removal of one.
type RolloutSurvey struct {
	Name    string `json:"name"`
	Deleted bool   `json:"deleted,omitempty"`
	State   State  `json:"state"`
	// Nodes counts those that have opted in, and that it selects or has yet to leave.
	Nodes       int `json:"nodes"`
	Done        int `json:"done"`
	Failed      int `json:"failed"`
	NotInEffect int `json:"notInEffect"`
	// NotOptedIn counts the Nodes that it selects in vain.
	NotOptedIn int   `json:"notOptedIn"`
	Halt       *Halt `json:"halt,omitempty"`
}

// State is a rollout's, or a part's.
type State string

// The states. The first three are those of a rollout alone, and Waiting is that of a part alone.
const (
	Halted   State = "halted"
	Paused   State = "paused"
	Complete State = "complete"
	Waiting  State = "waiting"
	Applying State = "applying"
	Applied  State = "applied"
	Failed   State = "failed"
)

// Survey judges by the NodePatches as they are now, so that a node that has not heard of an edit yet is waiting.
func (r Records) Survey(now time.Time) Survey {
	survey, totals := Survey{Nodes: []NodeSurvey{}, Rollouts: []RolloutSurvey{}}, map[string]*RolloutSurvey{}
	total := func(name string) *RolloutSurvey {
		totals[name] = cmp.Or(totals[name], &RolloutSurvey{Name: name})

		return totals[name]
	}

	for name := range r.Patches {
		total(name)
	}

	for _, node := range r.Nodes {
		card, optedIn := r.NodeRecords[node.Name]
		found := NodeSurvey{Name: node.Name, Status: node.Status, Kubelet: node.Kubelet, OptedIn: optedIn, Revision: card.Report.Revision, Health: card.Report.Health}

		for _, part := range r.parts(node, card) {
			if !optedIn {
				total(part.Name).NotOptedIn++
			} else {
				total(part.Name).add(part)
				found.Patches = append(found.Patches, part)
			}
		}

		survey.Nodes = append(survey.Nodes, found)
	}

	for _, name := range slices.Sorted(maps.Keys(totals)) {
		survey.Rollouts = append(survey.Rollouts, totals[name].judge(r.Patches.Get(name), r.Rollouts[name], now))
	}

	return survey
}

func (r Records) parts(node Node, card NodeRecord) []Part {
	parts := map[string]Part{}

	for name, held := range card.Report.Patches {
		parts[name] = Part{Name: name, State: Applied, NotInEffect: held.Overridden}
	}

	for _, task := range r.Patches.Tasks(node.Labels, card.Report.Patches) {
		if parts[task.Name] = (Part{Name: task.Name, State: Waiting, Reason: card.Report.Busy}); card.Failed(task) != "" {
			parts[task.Name] = Part{Name: task.Name, State: Failed, Reason: card.Failed(task)}
		}
	}

	// It may be at work on a text that has been taken back since.
	for name, rollout := range r.Rollouts {
		if rollout.Holds(node.Name) {
			parts[name] = Part{Name: name, State: Applying}
		}
	}

	return slices.SortedFunc(maps.Values(parts), func(a, b Part) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *RolloutSurvey) add(part Part) {
	s.Nodes++

	switch {
	case part.State == Failed:
		s.Failed++
	case part.State == Applied && len(part.NotInEffect) > 0:
		s.Done, s.NotInEffect = s.Done+1, s.NotInEffect+1
	case part.State == Applied:
		s.Done++
	}
}

func (s RolloutSurvey) judge(p Patch, rollout Rollout, now time.Time) RolloutSurvey {
	rollout.Slots = maps.Clone(rollout.Slots)
	rollout.Follow(p, now)

	if s.Deleted, s.Halt = p.Deleted, rollout.Halted(now); p.Fault != "" {
		s.Halt = &Halt{Reason: p.Fault}
	}

	switch {
	case s.Halt != nil:
		s.State = Halted
	case s.Done == s.Nodes:
		s.State = Complete
	case s.Done+s.Failed == s.Nodes:
		s.State = Failed
	case p.Paused:
		s.State = Paused
	default:
		s.State = Applying
	}

	return s
}
