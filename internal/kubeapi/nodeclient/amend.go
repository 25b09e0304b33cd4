package nodeclient

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// nodePatch is a JSON merge patch for a Node. A nil value removes its key.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec,omitzero"`
}

func newPatch() *nodePatch {
	p := &nodePatch{}
	p.Metadata.Labels, p.Metadata.Annotations = map[string]*string{}, map[string]*string{}

	return p
}

// amend reads the Node, and writes the patch that decide makes for it, if any. The write holds only
// if nobody has written in between; otherwise decide is asked again.
func (c *client) amend(ctx context.Context, name string, decide func(*corev1.Node) *nodePatch) error {
	const tries = 8

	for try := 1; ; try++ {
		node, err := c.node(ctx, name)
		if err != nil {
			return err
		}

		patch := decide(node)
		if patch == nil {
			return nil
		}

		patch.Metadata.ResourceVersion = node.ResourceVersion
		body, _ := json.Marshal(patch) // strings and a bool

		err = do(ctx, c.rest.Patch(types.MergePatchType).Resource("nodes").Name(name).Param("fieldManager", manager).Body(body)).Error()
		if !apierrors.IsConflict(err) || try == tries {
			return err
		}
	}
}
