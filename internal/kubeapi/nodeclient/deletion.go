package nodeclient

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Deletion describes the deletion of the Node.
type Deletion struct {
	// SeenAt is when the agent noticed it.
	SeenAt time.Time
	// Decommissioned is set if the Node was cordoned, other than for a change. To drain a Node and
	// then delete it is the usual way to remove it for good.
	Decommissioned bool
}

// setNode records the Node, or its deletion if node is nil.
func (o *Observed) setNode(node *corev1.Node) {
	if node != nil {
		o.Deletion = nil
	} else if o.Node != nil {
		owner := cordonOwnerOf(o.Node)
		o.Deletion = &Deletion{SeenAt: time.Now(), Decommissioned: owner != notCordoned && owner != changeOwner}
	}

	o.Node = node
}
