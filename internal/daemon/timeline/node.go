package timeline

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
)

// WatchNode records the changes of the Node's Ready condition until ctx ends, even those too short to make the node unhealthy.
func WatchNode(ctx context.Context, log *eventlog.Log, cluster *nodeclient.Cluster) error {
	last := log.Last(eventlog.NodeReady, eventlog.NodeNotReady).Reason

	return cluster.Watch(ctx, func() {
		if s := cluster.Snapshot(); s.Live && s.Node != nil {
			if e, changed := readiness(s.Node.Status.Conditions, last); changed {
				last = e.Reason
				log.Record(e)
			}
		}
	})
}

// readiness leaves out that a new Node is not Ready yet.
func readiness(conditions []corev1.NodeCondition, last eventlog.Reason) (_ eventlog.Event, changed bool) {
	i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })

	switch {
	case i < 0:
		return eventlog.Event{}, false
	case conditions[i].Status == corev1.ConditionTrue:
		return eventlog.Event{Reason: eventlog.NodeReady, Message: "the Node is Ready"}, last != eventlog.NodeReady
	default:
		message := "the Node is not Ready: " + cmp.Or(conditions[i].Message, conditions[i].Reason)

		return eventlog.Event{Severity: eventlog.Warning, Reason: eventlog.NodeNotReady, Message: message}, last == eventlog.NodeReady
	}
}
