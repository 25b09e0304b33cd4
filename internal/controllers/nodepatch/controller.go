package nodepatch

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cosi-project/runtime/pkg/controller"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// ClusterNode is a Node that can opt in to rollouts.
type ClusterNode interface {
	Node
	OptedIn() bool
}

// keeper runs an Agent for as long as the node has opted in, and publishes what that tells.
type keeper struct {
	agent *Agent
	node  ClusterNode
	// wanted carries the name to run under, or "".
	wanted chan string

	mutex   sync.Mutex
	trouble error
	notes   []string
}

// Controller returns the controller that takes this node's part in rollouts.
func Controller(node ClusterNode, client func() rest.Interface) controller.Controller {
	k := &keeper{agent: &Agent{Node: node, Client: client}, node: node, wanted: make(chan string, 1)}

	return &reconcile.Controller{
		ID: "k8s.NodePatchController",
		In: []controller.Input{
			reconcile.Input[*k8s.NodeStatus](), reconcile.Input[*runtime.Service](), reconcile.Input[*config.Revision](),
		},
		Step:  k.step,
		Watch: k.watch,
	}
}

func (k *keeper) step(ctx context.Context, step *reconcile.Step) error {
	status, found, err := reconcile.Peek[*k8s.NodeStatus](ctx, step, k8s.NodeStatusID)
	if err != nil {
		return err
	}

	var name string
	if found && k.node.OptedIn() {
		name = status.TypedSpec().Nodename
	}

	select {
	case <-k.wanted:
	default:
	}

	if k.wanted <- name; name == "" {
		return nil
	}

	k.mutex.Lock()
	defer k.mutex.Unlock()

	step.Warn(k.notes...)

	switch {
	case k.trouble == nil:
		return nil
	case status.TypedSpec().Stale:
		return reconcile.WaitingOn(k8s.NodeStatusType, "the API server")
	case apierrors.IsNotFound(k.trouble) || apierrors.IsForbidden(k.trouble):
		return reconcile.Waiting("an administrator to run `keelson cluster prepare`, since clusterPatches is set: %v", k.trouble)
	default:
		return reconcile.Waiting("the cluster's patches: %v", k.trouble)
	}
}

func (k *keeper) watch(ctx context.Context, wake func()) error {
	k.agent.Tell = func(trouble error, notes []string) {
		k.mutex.Lock()
		defer k.mutex.Unlock()

		// Each step wakes the agent, so only news may ask for a step.
		if fmt.Sprint(trouble) != fmt.Sprint(k.trouble) || !slices.Equal(notes, k.notes) {
			k.trouble, k.notes = trouble, notes

			wake()
		}
	}

	for left, name := "", ""; ctx.Err() == nil; {
		left, name = name, k.serve(ctx, left, name)
	}

	return nil
}

// serve runs under one name, or else takes leave of the last, until another is wanted.
func (k *keeper) serve(ctx context.Context, left, name string) (next string) {
	running, stop := context.WithCancel(ctx)

	var agent sync.WaitGroup

	if name != "" {
		agent.Go(func() { k.agent.Run(running, name) })
	} else if left != "" {
		agent.Go(func() { k.agent.Leave(running, left) })
	}

	for next = name; next == name && ctx.Err() == nil; k.agent.Wake() {
		select {
		case <-ctx.Done():
		case next = <-k.wanted:
		}
	}

	stop()
	agent.Wait()

	return next
}
