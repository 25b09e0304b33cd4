package nodeclient

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	outboxSize   = 64
	messageLimit = 1000
)

type event struct {
	warning         bool
	reason, message string
	time            time.Time
}

// Announce records an Event on the Node, and never blocks. While the API server is away the newest
// Events wait for it, in memory. The reason is one word in CamelCase.
func (c *Cluster) Announce(warning bool, reason, message string) {
	if c.Redact != nil {
		message = c.Redact(message)
	}

	if len(message) > messageLimit {
		message = message[:messageLimit] + "…"
	}

	c.update(func(*view) {
		// The time is also the Event's name, so no two may share one.
		now := time.Now()
		if n := len(c.outbox); n > 0 && !now.After(c.outbox[n-1].time) {
			now = c.outbox[n-1].time.Add(time.Nanosecond)
		}

		c.outbox = append(c.outbox[max(len(c.outbox)+1-outboxSize, 0):], &event{warning, reason, strings.ToValidUTF8(message, ""), now})
	})
}

// oldestEvent is nil if none is waiting.
func (c *Cluster) oldestEvent() *event {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	if len(c.outbox) == 0 {
		return nil
	}

	return c.outbox[0]
}

func (c *Cluster) dropEvent(e *event) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	c.outbox = slices.DeleteFunc(c.outbox, func(other *event) bool { return other == e })
}

// eventKeeper tells of the kubelet's exits, and empties the outbox.
type eventKeeper struct {
	cluster   *Cluster
	chronicle chronicle
	failures  int
	notBefore time.Time
}

func (c *Cluster) eventController() controller.Controller {
	k := &eventKeeper{cluster: c}

	return &reconcile.Controller{ID: "k8s.EventController", In: []controller.Input{reconcile.Input[*runtime.Service]()}, Step: k.step, Watch: c.wakeOnNews}
}

func (k *eventKeeper) step(ctx context.Context, step *reconcile.Step) error {
	if e := k.chronicle.next(kubeletService(ctx, step)); e != nil {
		k.cluster.Announce(e.warning, e.reason, e.message)
	}

	for e := k.cluster.oldestEvent(); e != nil; e = k.cluster.oldestEvent() {
		switch v, _ := k.cluster.look(); {
		case v.standalone:
		case !v.live:
			return reconcile.WaitingOn(k8s.NodeStatusType, "the API server")
		case time.Now().Before(k.notBefore) || !k.send(ctx, step.Logger, v, e):
			step.After(time.Until(k.notBefore))

			return nil
		}

		k.cluster.dropEvent(e)
	}

	return nil
}

// send reports whether it is done with an Event. One that gets lost makes no node unwell, so it is only logged.
func (k *eventKeeper) send(ctx context.Context, logger *zap.Logger, v view, e *event) bool {
	err := do(ctx, v.client.rest.Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(e.on(v.name))).Error()

	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
	case refused(err) || apierrors.IsNotFound(err):
		logger.Warn("the API server refuses an Event", zap.String("reason", e.reason), zap.Error(err))
	default:
		logger.Debug("an Event has to wait", zap.String("reason", e.reason), zap.Error(err))
		k.notBefore = time.Now().Add(Backoff(k.failures, err))
		k.failures++

		return false
	}

	k.failures = 0

	return true
}

// on gives the same name each time, so that a second try makes no second Event.
func (e *event) on(node string) *corev1.Event {
	severity := corev1.EventTypeNormal
	if e.warning {
		severity = corev1.EventTypeWarning
	}

	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(node[:min(len(node), 230)], ".-"), e.time.UnixNano())},
		// The kubelet too gives the name for the UID, and `kubectl describe node` looks for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node, UID: types.UID(node)},
		Type:           severity, Reason: e.reason, Message: e.message,
		FirstTimestamp: metav1.NewTime(e.time), LastTimestamp: metav1.NewTime(e.time), Count: 1,
		Source: corev1.EventSource{Component: manager, Host: node},
	}
}
