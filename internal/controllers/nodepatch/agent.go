// Package nodepatch is a node's side of a rollout. It watches the NodePatches and its own card, and
// nothing else: a rollout is read only when this node has a reason to think that its turn has come.
package nodepatch

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

// Condition is the node as the fleet needs to know it.
type Condition struct {
	rollout.Report

	// UID is empty while the Node is not being watched.
	UID    string
	Labels map[string]string
}

// Work is a task, with what is needed to carry it out.
type Work struct {
	rollout.Task

	// SelectedLabels are those that any NodePatch selects on, and OwnLabels those that this one does.
	SelectedLabels, OwnLabels []string
	// HasSlot allows a restart of the kubelet. Resumed is set if an earlier agent took the slot.
	HasSlot, Resumed bool
}

// ErrBusy is from a node that cannot take a change just now, through no fault of the patch.
var ErrBusy = errors.New("the node is busy")

// Node is what an agent acts on.
type Node interface {
	Condition(context.Context) Condition
	// Preview is cheap, and changes nothing. An error is a refusal.
	Preview(context.Context, Work) (needsSlot bool, _ error)
	// Apply returns when the outcome is known.
	Apply(context.Context, Work) error
}

// Agent takes one node's turns.
type Agent struct {
	Node Node
	// Client returns the client of the moment, or nil.
	Client func() rest.Interface
	// Tell is given the agent's trouble, if it has any, and what the node waits for or has failed at.
	Tell func(trouble error, notes []string)

	once sync.Once
	news chan struct{}

	mutex sync.Mutex
	view  view

	// The rest is for Run's goroutine alone.
	turns map[string]*turn
	// owed has the results that the rollouts have yet to be told, and doubts the rollouts in which
	// this node may hold a slot that it does not know of.
	owed     map[string]rollout.Result
	doubts   map[string]bool
	failures map[string]rollout.Failure
	// calls has the rollouts that this node has to pass a turn on in.
	calls    map[string]call
	reported time.Time
}

// view is what the two watches have seen.
type view struct {
	patches rollout.Patches
	// lastSeen also has those that are gone, so that their removal keeps to their last pace.
	lastSeen              rollout.Patches
	watched, written      rollout.NodeRecord
	patchesErr, recordErr error
}

var errNotYet = errors.New("the NodePatches have yet to be listed")

// Wake has the agent look at its node again.
func (a *Agent) Wake() {
	select {
	case a.wakes() <- struct{}{}:
	default:
	}
}

func (a *Agent) wakes() chan struct{} {
	a.once.Do(func() { a.news = make(chan struct{}, 1) })

	return a.news
}

func (a *Agent) see(change func(*view)) view {
	a.mutex.Lock()
	defer a.mutex.Unlock()

	change(&a.view)

	return a.view
}

func (a *Agent) look() view { return a.see(func(*view) {}) }

// newestNodeRecord gives the newer of the two: the watch lags behind the node's own writes.
func (v view) newestNodeRecord() rollout.NodeRecord {
	if v.written.Version > v.watched.Version {
		return v.written
	}

	return v.watched
}

// Run serves a node of this name until ctx ends.
func (a *Agent) Run(ctx context.Context, name string) {
	a.see(func(v *view) { *v = view{patchesErr: errNotYet, recordErr: errNotYet} })
	a.turns, a.doubts = nil, nil
	a.owed, a.failures, a.calls = map[string]rollout.Result{}, map[string]rollout.Failure{}, map[string]call{}

	var watches sync.WaitGroup
	defer watches.Wait()

	watches.Go(func() { apiclient.Mirror(ctx, a.Client, rollout.PatchesPath, "", rollout.ParsePatch, a.seePatches) })
	watches.Go(func() {
		apiclient.Mirror(ctx, a.Client, rollout.RecordsPath, "metadata.name="+rollout.NodeRecordName(name), rollout.ParseNodeRecord, func(cards map[string]rollout.NodeRecord, err error) {
			a.see(func(v *view) {
				if v.recordErr = err; err == nil {
					v.watched = cards[rollout.NodeRecordName(name)]
				}

				if err == nil && v.watched.Version == 0 {
					v.written = rollout.NodeRecord{}
				}
			})
			a.Wake()
		})
	})

	for backoff := (apiclient.Backoff{}); ctx.Err() == nil; {
		var timer <-chan time.Time

		due, err := a.step(ctx)
		if err == nil {
			backoff.Failures = 0
		} else {
			due = time.Now().Add(backoff.Next(err))
		}

		if !due.IsZero() {
			timer = time.After(time.Until(due))
		}

		select {
		case <-ctx.Done():
		case <-a.wakes():
		case <-timer:
		}
	}
}

func (a *Agent) seePatches(patches map[string]rollout.Patch, err error) {
	a.see(func(v *view) {
		v.patches, v.patchesErr = maps.Clone(patches), err

		seen := rollout.Patches{}
		maps.Copy(seen, v.lastSeen)
		maps.Copy(seen, patches)
		v.lastSeen = seen
	})
	a.Wake()
}

// Leave frees the node's slots, and says in the cluster that it has opted out. It tries until that
// is done or ctx ends. Run must have returned.
func (a *Agent) Leave(ctx context.Context, name string) {
	for backoff := (apiclient.Backoff{}); ; {
		err := errNotYet
		if client := a.Client(); client != nil {
			err = rollout.Client{REST: client}.Leave(ctx, name)
		}

		if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return
		}

		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff.Next(err)):
		}
	}
}
