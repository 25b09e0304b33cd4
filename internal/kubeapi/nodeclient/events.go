package nodeclient

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

const (
	maxQueuedEvents  = 64
	maxMessageLength = 1000
)

// Event is a Kubernetes Event about the Node.
type Event struct {
	Warning         bool
	Reason, Message string

	time time.Time
}

// Announce queues an Event, and never blocks. While the API server is unreachable, the newest
// Events are kept in memory. The reason is one word in CamelCase.
func (c *Cluster) Announce(warning bool, reason, message string) {
	if c.Redact != nil {
		message = c.Redact(message)
	}

	if len(message) > maxMessageLength {
		message = message[:maxMessageLength] + "…"
	}

	c.update(func(s *Snapshot) {
		// The time is part of the Event's name, so it must be unique.
		now := time.Now()
		if n := len(s.Events); n > 0 && !now.After(s.Events[n-1].time) {
			now = s.Events[n-1].time.Add(time.Nanosecond)
		}

		s.Events = slices.Concat(s.Events[max(len(s.Events)+1-maxQueuedEvents, 0):], []*Event{{warning, reason, strings.ToValidUTF8(message, ""), now}})
	})
}

// DropEvent removes an Event from the queue.
func (c *Cluster) DropEvent(e *Event) {
	c.update(func(s *Snapshot) {
		s.Events = slices.DeleteFunc(slices.Clone(s.Events), func(other *Event) bool { return other == e })
	})
}

// SendEvent uses the same name on each attempt, so that a retry creates no duplicate. The snapshot must have a client.
func (s Snapshot) SendEvent(ctx context.Context, e *Event) error {
	eventType := corev1.EventTypeNormal
	if e.Warning {
		eventType = corev1.EventTypeWarning
	}

	return apiclient.Do(ctx, s.client.rest.Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(s.Name[:min(len(s.Name), 230)], ".-"), e.time.UnixNano())},
		// The kubelet also uses the name as the UID, and `kubectl describe node` searches for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: s.Name, UID: types.UID(s.Name)},
		Type:           eventType, Reason: e.Reason, Message: e.Message,
		FirstTimestamp: metav1.NewTime(e.time), LastTimestamp: metav1.NewTime(e.time), Count: 1,
		Source: corev1.EventSource{Component: manager, Host: s.Name},
	})).Error()
}
