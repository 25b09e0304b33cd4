package node

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/runtime"
)

// After a burst, the kubelet is restarted at most this often, in case another controller deletes each new Node.
const (
	reregisterInterval = 5 * time.Minute
	reregisterBurst    = 3
)

// Supervisor is implemented by service.Supervisor.
type Supervisor interface {
	Send(ctx context.Context, command service.Command) error
}

// registrationController restarts the kubelet when its Node is deleted. A kubelet registers only when it
// starts, and the control plane deletes the pods of a Node that has been missing for about 40 s.
//
// A reset and a rename need no check here. A reset cordons the Node or stops the kubelet, and a
// rename ends the watch of the old Node.
type registrationController struct {
	cluster    *nodeclient.Cluster
	supervisor Supervisor
	restarts   *rate.Limiter
	// handled is the last deletion that the kubelet was restarted for.
	handled *nodeclient.Deletion
}

func (c *registrationController) step(ctx context.Context, step *reconcile.Step) error {
	s := c.cluster.Snapshot()
	if s.Deletion == c.handled || !needsRestart(s, kubeletService(ctx, step)) {
		return nil
	}

	if missing := 1 - c.restarts.Tokens(); missing > 0 {
		step.Warn(fmt.Sprintf("the Node %s is deleted again and again, so the kubelet is now restarted at most every %.0f minutes; "+
			"find what deletes it, then run `keelson service restart`", s.Name, reregisterInterval.Minutes()))
		step.After(time.Duration(missing * float64(reregisterInterval)))

		return nil
	}

	if err := c.supervisor.Send(ctx, service.Reregister); err != nil {
		return fmt.Errorf("restart the kubelet to register the deleted Node again: %w", err)
	}

	c.handled = s.Deletion
	c.restarts.Allow()
	c.cluster.Announce(true, "NodeDeleted", "The Node was deleted, so the kubelet is restarted to register it again")

	return nil
}

// needsRestart is false for a kubelet that started after the deletion, or has yet to start: that one registers by itself.
func needsRestart(s nodeclient.Snapshot, kubelet runtime.ServiceSpec) bool {
	return s.Live && registersAgain(s, kubelet) && kubelet.State == runtime.ServiceRunning && kubelet.Started.Before(s.Deletion.SeenAt)
}

// registersAgain reports whether the Node was deleted, and will come back without an operator.
func registersAgain(s nodeclient.Snapshot, kubelet runtime.ServiceSpec) bool {
	return s.Deletion != nil && !s.Deletion.Decommissioned && !kubelet.Paused
}
