package agent

import (
	"context"
	"errors"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/change"
	"github.com/keelson-project/keelson/internal/fleet"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// ThisNode is the Node that the daemon runs on.
type ThisNode struct {
	State   state.State
	Changes *change.Loop
	// Redact takes secrets out of a text, since every node can read what this one reports.
	Redact func(string) string

	// patches is worked out once for each revision.
	revision uint64
	patches  map[string]fleet.Held
}

// Condition implements Node.
func (n *ThisNode) Condition(ctx context.Context) Condition {
	standing := n.Changes.Standing()
	c := Condition{Report: fleet.Report{Revision: standing.Revision, Kubelet: standing.Kubelet, Busy: standing.Busy, Health: "unhealthy"}}

	if status, err := safe.StateGetByID[*k8s.NodeStatus](ctx, n.State, k8s.NodeStatusID); err == nil && !status.TypedSpec().Stale {
		c.Node, c.UID, c.Labels = status.TypedSpec().Nodename, status.TypedSpec().UID, status.TypedSpec().Labels
	}

	if service, err := safe.StateGetByID[*runtime.Service](ctx, n.State, runtime.KubeletServiceID); err == nil {
		if spec := service.TypedSpec(); spec.State == runtime.ServiceStopped {
			c.Health, c.Busy = "stopped", "an operator has stopped the kubelet"
		} else if spec.Healthy {
			c.Health = "healthy"
		}
	}

	if n.revision != standing.Revision {
		n.revision, n.patches = standing.Revision, map[string]fleet.Held{}

		for _, held := range standing.Patches(ctx) {
			n.patches[held.Name] = fleet.Held{Digest: fleet.Digest(held.Text), Overridden: held.Overridden}
		}
	}

	c.Patches = n.patches

	return c
}

func requestFor(work Work) change.Request {
	return change.Request{
		Cause: change.Rollout, Drain: work.Drain, DrainTimeout: 10 * time.Minute,
		Patch:   change.PatchFile{Name: work.Name, Data: []byte(work.Text), Delete: work.Remove},
		Rollout: change.Turn{SelectedLabels: work.SelectedLabels, OwnLabels: work.OwnLabels, MayRestart: work.HasSlot, Resumed: work.Resumed},
	}
}

// Preview implements Node.
func (n *ThisNode) Preview(ctx context.Context, work Work) (bool, error) {
	restarts, err := n.Changes.Preview(ctx, requestFor(work))
	if err != nil {
		return false, errors.New(n.Redact(err.Error()))
	}

	return restarts, nil
}

// Apply implements Node.
func (n *ThisNode) Apply(ctx context.Context, work Work) error {
	events, err := n.Changes.Submit(ctx, requestFor(work))
	if err != nil {
		return ErrBusy
	}

	var last change.Event
	for event := range events {
		last = event
	}

	switch {
	case last.Outcome == change.Applied || last.Outcome == change.Unchanged:
		return nil
	case last.Busy:
		return ErrBusy
	default:
		return errors.New(n.Redact(last.Message))
	}
}
