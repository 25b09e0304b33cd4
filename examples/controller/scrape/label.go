package scrape

import (
	"context"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/controller/generic/transform"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/resources/k8s"
)

// MetadataID is the ID of this package's NodeMetadata.
const MetadataID = "scrape"

// NewLabelController tells the cluster of the Target, by a label and an annotation on the Node.
// Keelson puts them there, and takes them off again when the NodeMetadata goes.
func NewLabelController() controller.Controller {
	return transform.NewController(transform.Settings[*Target, *k8s.NodeMetadata]{
		Name:            "example.LabelController",
		MapMetadataFunc: func(*Target) *k8s.NodeMetadata { return k8s.NewNodeMetadata(MetadataID, k8s.NodeMetadataSpec{}) },
		TransformFunc: func(_ context.Context, _ controller.Reader, _ *zap.Logger, target *Target, metadata *k8s.NodeMetadata) error {
			*metadata.TypedSpec() = k8s.NodeMetadataSpec{
				Labels:      map[string]string{"example.com/scrape": "true"},
				Annotations: map[string]string{"example.com/scrape-url": target.TypedSpec().URL},
			}

			return nil
		},
	}, transform.WithOutputKind(controller.OutputShared)) // Keelson writes this type too
}
