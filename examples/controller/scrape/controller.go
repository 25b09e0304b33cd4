package scrape

import (
	"context"
	"net/netip"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

// NewController derives the Target from the node's name and address.
func NewController() controller.Controller {
	return &reconcile.Controller{
		ID:           "example.TargetController",
		In:           []controller.Input{reconcile.Input[*k8s.Nodename](), reconcile.Input[*k8s.NodeIP]()},
		Out:          []controller.Output{reconcile.Output[*Target]()},
		Step:         putTarget,
		ClearOnReset: true,
	}
}

func putTarget(ctx context.Context, step *reconcile.Step) error {
	name, err := reconcile.Get[*k8s.Nodename](ctx, step, k8s.NodenameID)
	if err != nil {
		return err
	}

	nodeIP, err := reconcile.Get[*k8s.NodeIP](ctx, step, k8s.NodeIPID)
	if err != nil {
		return err
	}

	addresses := nodeIP.TypedSpec().Addresses
	if len(addresses) == 0 {
		return reconcile.WaitingOn(k8s.NodeIPType, "a node address")
	}

	return reconcile.Put(ctx, step, NewTarget(TargetSpec{
		Node: name.TypedSpec().Nodename,
		URL:  "https://" + netip.AddrPortFrom(addresses[0], 10250).String() + "/metrics",
	}))
}
