package nodeclient

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// MergePatch is a JSON merge patch for a Node. A nil value in a map removes its key.
type MergePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec,omitzero"`
}

// PatchNode reads the Node, and writes the patch that decide returns for it, unless that is nil. If
// the Node has changed in between, it starts over. The snapshot must have a client.
func (s Snapshot) PatchNode(ctx context.Context, decide func(*corev1.Node) *MergePatch) error {
	const maxAttempts = 8

	for attempt := 1; ; attempt++ {
		node, err := s.client.node(ctx, s.Name)
		if err != nil {
			return err
		}

		patch := decide(node)
		if patch == nil {
			return nil
		}

		patch.Metadata.ResourceVersion = node.ResourceVersion
		body, _ := json.Marshal(patch) // cannot fail: it has only strings and a bool

		err = apiclient.Do(ctx, s.client.rest.Patch(types.MergePatchType).Resource("nodes").Name(s.Name).Param("fieldManager", manager).Body(body)).Error()
		if !apierrors.IsConflict(err) || attempt == maxAttempts {
			return err
		}
	}
}
