package nodeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// ConditionType is the type of the agent's condition on the Node.
const ConditionType = "KeelsonHealthy"

// Condition is what the Node's condition should say. The zero value leaves it as it is.
type Condition struct {
	Healthy         bool
	Reason, Message string
	Since           time.Time
}

// SetCondition never blocks. A controller writes the condition if the Node has another.
func (c *Cluster) SetCondition(wanted Condition) {
	if wanted.Message = c.publicText(wanted.Message); wanted != c.Snapshot().condition {
		c.update(func(s *Snapshot) { s.condition = wanted })
	}
}

// ConditionUpdate returns the condition that the Node has, which may be empty, and the one to write, if any.
func (s Snapshot) ConditionUpdate() (current corev1.NodeCondition, next *corev1.NodeCondition) {
	current, wanted := conditionOf(s.Node), s.condition
	if !s.Live || s.Node == nil || s.conditionRemoved || wanted == (Condition{}) {
		return current, nil
	}

	next = &corev1.NodeCondition{
		Type: ConditionType, Status: corev1.ConditionFalse, Reason: wanted.Reason, Message: wanted.Message,
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.NewTime(wanted.Since),
	}
	if wanted.Healthy {
		next.Status = corev1.ConditionTrue
	}

	switch {
	case next.Status == current.Status && next.Reason == current.Reason && next.Message == current.Message:
		return current, nil
	case next.Status == current.Status:
		next.LastTransitionTime = current.LastTransitionTime // it may be from before the agent started
	case next.LastTransitionTime.Before(&s.Node.CreationTimestamp):
		next.LastTransitionTime = s.Node.CreationTimestamp
	}

	return current, next
}

func conditionOf(node *corev1.Node) corev1.NodeCondition {
	if node != nil {
		if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == ConditionType }); i >= 0 {
			return node.Status.Conditions[i]
		}
	}

	return corev1.NodeCondition{}
}

// WriteCondition writes the result of ConditionUpdate, unless the condition has been removed since. The snapshot must have a client.
func (c *Cluster) WriteCondition(ctx context.Context, s Snapshot, condition *corev1.NodeCondition) error {
	c.conditionMutex.Lock()
	defer c.conditionMutex.Unlock()

	if c.Snapshot().conditionRemoved {
		return nil
	}

	encoded, _ := json.Marshal(condition) // cannot fail: it has only strings and times

	return s.patchCondition(ctx, conditionPatch(string(encoded)))
}

// RemoveCondition removes the condition, and keeps it away until RestoreCondition, or until the node has left its cluster.
// Its error says how to remove the condition by hand.
func (c *Cluster) RemoveCondition(ctx context.Context) error {
	c.conditionMutex.Lock()
	defer c.conditionMutex.Unlock()

	s := c.Snapshot()
	if s.Name == "" || s.conditionRemoved {
		return nil
	}

	c.update(func(s *Snapshot) { s.conditionRemoved = true })

	var err error

	// A live Node is always patched, because the snapshot may not show the last write yet.
	patch := conditionPatch(`{"type":"` + ConditionType + `","$patch":"delete"}`)
	if s.Live {
		err = s.patchCondition(ctx, patch)
	} else if s.Node == nil || conditionOf(s.Node).Type != "" {
		err = cmp.Or(s.Err, errors.New("the agent is not connected to the API server"))
	}

	if err == nil || apierrors.IsNotFound(err) || errors.Is(err, apiclient.ErrNoCredential) && s.Node == nil {
		return nil
	}

	return fmt.Errorf("the Node may still have the condition %s (%w); to remove it, run: kubectl patch node %s --subresource=status -p '%s'",
		ConditionType, apiclient.Explain(err), s.Name, patch)
}

// RestoreCondition reverses RemoveCondition.
func (c *Cluster) RestoreCondition() { c.update(func(s *Snapshot) { s.conditionRemoved = false }) }

// conditionPatch is a strategic merge patch. Conditions are merged by type, so it cannot conflict with the kubelet's.
func conditionPatch(condition string) string { return `{"status":{"conditions":[` + condition + `]}}` }

func (s Snapshot) patchCondition(ctx context.Context, patch string) error {
	request := s.client.rest.Patch(types.StrategicMergePatchType).Resource("nodes").Name(s.Name).SubResource("status")

	return apiclient.Do(ctx, request.Param("fieldManager", manager).Body([]byte(patch))).Error()
}
