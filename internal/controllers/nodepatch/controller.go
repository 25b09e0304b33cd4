package nodepatch

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/siderolabs/gen/channel"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

type agentController struct {
	node   Node
	client rollout.Client
	// names has the latest name to run an agent for, or "" for none.
	names chan string

	mutex    sync.Mutex
	err      error
	warnings []string
}

// Controller runs an Agent while the node has opted in, and publishes its status. client returns nil while there is no credential.
func Controller(node Node, client func() rest.Interface) controller.Controller {
	c := &agentController{node: node, client: rollout.Client{REST: client}, names: make(chan string, 1)}

	return &reconcile.Controller{
		ID:    "k8s.NodePatchController",
		In:    []controller.Input{reconcile.Input[*k8s.NodeStatus](), reconcile.Input[*runtime.Service](), reconcile.Input[*config.Revision]()},
		Step:  c.step,
		Watch: c.watch,
	}
}

func (c *agentController) step(ctx context.Context, step *reconcile.Step) error {
	status, name := pipeline.PeekSpec[*k8s.NodeStatus](ctx, step, k8s.NodeStatusID), ""
	if c.node.OptedIn() {
		name = status.Nodename
	}

	channel.TryRecv(c.names) // replace a name that has not been read yet
	c.names <- name

	c.mutex.Lock()
	defer c.mutex.Unlock()

	if name == "" {
		return nil
	}

	step.Warn(c.warnings...)

	switch {
	case c.err == nil:
		return nil
	case status.Stale:
		return reconcile.WaitingOn(k8s.NodeStatusType, "the API server")
	case apiclient.IsNotPrepared(c.err):
		return reconcile.Waiting("an administrator to run `keelson cluster prepare`, since clusterPatches is set: %v", c.err)
	default:
		return reconcile.Waiting("the cluster's patches: %v", c.err)
	}
}

func (c *agentController) watch(ctx context.Context, wake func()) error {
	setStatus := func(err error, warnings []string) {
		c.mutex.Lock()
		defer c.mutex.Unlock()

		// Each step triggers the agent, so a step for an unchanged status would loop forever.
		if fmt.Sprint(err) != fmt.Sprint(c.err) || !slices.Equal(warnings, c.warnings) {
			c.err, c.warnings = err, warnings

			wake()
		}
	}

	for previous, name := "", ""; ctx.Err() == nil; {
		previous, name = name, c.run(ctx, NewAgent(c.node, c.client, setStatus), previous, name)
	}

	return nil
}

// run runs the agent until the name changes, and returns the new name. Without a name, it marks the previous node as opted out.
func (c *agentController) run(ctx context.Context, agent *Agent, previous, name string) string {
	var running sync.WaitGroup
	defer running.Wait()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	if name != "" {
		running.Go(func() { agent.Run(ctx, name) })
	} else if previous != "" {
		running.Go(func() { c.leave(ctx, previous) })
	}

	for {
		select {
		case <-ctx.Done():
			return ""
		case next := <-c.names:
			if next != name {
				return next
			}

			agent.Trigger()
		}
	}
}

func (c *agentController) leave(ctx context.Context, name string) {
	for backoff := (apiclient.Backoff{}); ; {
		if err := c.client.Leave(ctx, name); err == nil || apiclient.IsNotPrepared(err) || !clock.Sleep(ctx, backoff.Next(err)) {
			return
		}
	}
}
