package scrape

import (
	"context"
	"net/netip"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/controller/generic/transform"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/xerrors"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/resources/k8s"
)

// NewController keeps the Target in step with the node's address and name.
func NewController() controller.Controller {
	return transform.NewController(transform.Settings[*k8s.NodeIP, *Target]{
		Name:            "example.TargetController",
		MapMetadataFunc: func(*k8s.NodeIP) *Target { return NewTarget(TargetSpec{}) },
		TransformFunc:   fill,
	}, transform.WithExtraInputs(safe.Input[*k8s.Nodename](controller.InputWeak)))
}

func fill(ctx context.Context, r controller.Reader, _ *zap.Logger, nodeIP *k8s.NodeIP, target *Target) error {
	addresses := nodeIP.TypedSpec().Addresses

	// An input that is not there yet is no error: that would restart the controller, with a backoff.
	name, err := safe.ReaderGetByID[*k8s.Nodename](ctx, r, k8s.NodenameID)
	if state.IsNotFoundError(err) || len(addresses) == 0 {
		return xerrors.NewTaggedf[transform.SkipReconcileTag]("the node has no name or address yet")
	} else if err != nil {
		return err
	}

	*target.TypedSpec() = TargetSpec{
		Node: name.TypedSpec().Nodename,
		URL:  "https://" + netip.AddrPortFrom(addresses[0], 10250).String() + "/metrics",
	}

	return nil
}
