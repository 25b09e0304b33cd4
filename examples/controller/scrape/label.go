package scrape

import (
	"context"

	"github.com/cosi-project/runtime/pkg/controller"

	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

// MetadataID is the ID of this package's NodeMetadata.
const MetadataID = "scrape"

// NewLabelController publishes the Target as a label and an annotation on the Node.
// Keelson writes them to the Node, and removes them when the NodeMetadata is deleted.
func NewLabelController() controller.Controller {
	return &reconcile.Controller{
		ID:           "example.LabelController",
		In:           []controller.Input{reconcile.Input[*Target]()},
		Out:          []controller.Output{reconcile.SharedOutput[*k8s.NodeMetadata]()}, // Keelson writes this type too
		Step:         putMetadata,
		ClearOnReset: true,
	}
}

func putMetadata(ctx context.Context, step *reconcile.Step) error {
	target, err := reconcile.Get[*Target](ctx, step, TargetID)
	if err != nil {
		return err
	}

	return reconcile.Put(ctx, step, k8s.NewNodeMetadata(MetadataID, k8s.NodeMetadataSpec{
		Labels:      map[string]string{"example.com/scrape": "true"},
		Annotations: map[string]string{"example.com/scrape-url": target.TypedSpec().URL},
	}))
}
