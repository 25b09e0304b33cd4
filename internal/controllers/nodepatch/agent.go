// Package nodepatch is a node's side of a rollout. The node watches only the NodePatches and its own
// node record. It reads a rollout when it has a new task, when it is woken, and on a slow poll.
package nodepatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

// Node is what an agent applies patches to.
type Node interface {
	// OptedIn may be called concurrently with the other methods.
	OptedIn() bool
	Condition(context.Context) Condition
	// Preview is cheap, and changes nothing. An error means that the node refuses the patch.
	Preview(context.Context, Work) (needsSlot bool, _ error)
	// Apply returns when the outcome is known.
	Apply(context.Context, Work) error
}

// ErrBusy means that the node cannot apply any change at the moment. It does not count as a failure of the patch.
var ErrBusy = errors.New("the node is busy")

// Condition is the node's current state.
type Condition struct {
	rollout.Report

	// UID is empty while the Node is not being watched.
	UID    string
	Labels map[string]string
}

// Work is a task, with what the node needs to run it.
type Work struct {
	rollout.Task

	// SelectedLabels are the labels that any NodePatch selects on, and OwnLabels those that this one selects on.
	SelectedLabels, OwnLabels []string
	// HasSlot allows a restart of the kubelet. Resumed is set if the node already held the slot.
	HasSlot, Resumed bool
}

// Client is the part of rollout.Client that a node uses.
type Client interface {
	WatchPatches(ctx context.Context, handle func(map[string]rollout.Patch, error))
	WatchNodeRecord(ctx context.Context, node string, handle func(rollout.NodeRecord, error))
	Patch(ctx context.Context, name string) (rollout.Patch, error)
	Rollout(ctx context.Context, patch string) (rollout.Rollout, error)
	Update(ctx context.Context, patch string, maxAttempts int, edit func(*rollout.Rollout) error) (rollout.Rollout, error)
	PutNodeRecord(ctx context.Context, record rollout.NodeRecord, nodeUID string) (rollout.NodeRecord, error)
	WakeNext(ctx context.Context, r rollout.Rollout, self string) (found bool, err error)
	AnnounceHalt(ctx context.Context, p rollout.Patch, halt rollout.Halt)
	Leave(ctx context.Context, node string) error
}

// Agent runs one node's tasks, one at a time.
type Agent struct {
	node      Node
	client    Client
	setStatus func(err error, warnings []string)
	triggered chan struct{}
	cache     cache

	// Only Run's goroutine uses these. states is nil until the first pass.
	states    map[string]*patchState
	lastWrite time.Time
}

// NewAgent returns an agent that calls setStatus with its last error, and a warning for each unfinished task.
func NewAgent(node Node, client Client, setStatus func(err error, warnings []string)) *Agent {
	return &Agent{node: node, client: client, setStatus: setStatus, triggered: make(chan struct{}, 1), cache: newCache()}
}

// Trigger makes the agent read its node's condition again.
func (a *Agent) Trigger() {
	select {
	case a.triggered <- struct{}{}:
	default:
	}
}

// Run works for the node with this name until ctx ends. Call it only once.
func (a *Agent) Run(ctx context.Context, name string) {
	var watches sync.WaitGroup
	defer watches.Wait()

	watches.Go(func() {
		a.client.WatchPatches(ctx, func(all map[string]rollout.Patch, err error) { a.cache.setPatches(all, err); a.Trigger() })
	})
	watches.Go(func() {
		a.client.WatchNodeRecord(ctx, name, func(record rollout.NodeRecord, err error) { a.cache.setWatched(record, err); a.Trigger() })
	})

	for backoff := (apiclient.Backoff{}); ctx.Err() == nil; {
		var timer <-chan time.Time

		due, err := a.step(ctx)
		if err != nil {
			due = time.Now().Add(backoff.Next(err))
		} else {
			backoff.Failures = 0
		}

		if !due.IsZero() {
			timer = time.After(time.Until(due))
		}

		select {
		case <-ctx.Done():
		case <-a.triggered:
		case <-timer:
		}
	}
}
