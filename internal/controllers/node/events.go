package node

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// crashLoopFailures is the number of consecutive failures that counts as a crash loop.
	crashLoopFailures = 3
	// After a burst, Events with the same reason are sent at most this often. A crash loop gets no burst.
	eventInterval = 5 * time.Minute
	eventBurst    = 10
)

// eventController records the kubelet's exits as Events, and sends all queued Events.
type eventController struct {
	cluster *nodeclient.Cluster
	backoff apiclient.Backoff
	retryAt time.Time
	// lastExit is the time of the last exit that was recorded, and limits has a rate limit for each reason.
	lastExit time.Time
	limits   map[string]*rate.Limiter
}

func (c *eventController) step(ctx context.Context, step *reconcile.Step) error {
	c.recordExit(kubeletService(ctx, step))

	for s := c.cluster.Snapshot(); len(s.Events) > 0; s = c.cluster.Snapshot() {
		switch {
		case s.Standalone:
		case !s.Live:
			return reconcile.WaitingOn(k8s.NodeStatusType, "the API server")
		case time.Now().Before(c.retryAt) || !c.send(ctx, step.Logger, s, s.Events[0]):
			step.After(time.Until(c.retryAt))

			return nil
		}

		c.cluster.DropEvent(s.Events[0])
	}

	return nil
}

// send returns false if the Event should be retried. A lost Event does not make the node unhealthy, so errors are only logged.
func (c *eventController) send(ctx context.Context, logger *zap.Logger, s nodeclient.Snapshot, e *nodeclient.Event) bool {
	switch err := s.SendEvent(ctx, e); {
	case err == nil || apierrors.IsAlreadyExists(err):
	case apiclient.IsRefused(err) || apierrors.IsNotFound(err):
		logger.Warn("the API server refused an Event", zap.String("reason", e.Reason), zap.Error(err))
	default:
		logger.Debug("an Event was not sent, and will be retried", zap.String("reason", e.Reason), zap.Error(err))
		c.retryAt = time.Now().Add(c.backoff.Next(err))

		return false
	}

	c.backoff.Failures = 0

	return true
}

// recordExit queues an Event for a new exit. An exit before LeftAt belongs to the node's previous cluster.
func (c *eventController) recordExit(service runtime.ServiceSpec) {
	if exit := service.LastExit; exit == nil || exit.Time.Equal(c.lastExit) || exit.Time.Before(c.cluster.Snapshot().LeftAt) {
		return
	}

	if e, burst := describeExit(service); e != nil {
		c.lastExit = service.LastExit.Time
		c.limits[e.Reason] = cmp.Or(c.limits[e.Reason], rate.NewLimiter(rate.Every(eventInterval), burst))

		if c.limits[e.Reason].Allow() {
			c.cluster.Announce(e.Warning, e.Reason, e.Message)
		}
	}
}

// describeExit returns nil until it is known whether a clean exit is a stop or a restart.
func describeExit(service runtime.ServiceSpec) (e *nodeclient.Event, burst int) {
	switch exit := service.LastExit; {
	case exit.Failed && service.Failures >= crashLoopFailures:
		return &nodeclient.Event{Warning: true, Reason: "KubeletCrashLoop", Message: fmt.Sprintf("The kubelet has failed %d times in a row: %s", service.Failures, exit.Reason)}, 1
	case exit.Failed:
		return &nodeclient.Event{Warning: true, Reason: "KubeletFailed", Message: "The kubelet failed, and will be restarted: " + exit.Reason}, eventBurst
	case service.State == runtime.ServiceStopped:
		return &nodeclient.Event{Reason: "KubeletStopped", Message: "The kubelet was stopped: " + exit.Reason}, eventBurst
	case service.PID != 0:
		return &nodeclient.Event{Reason: "KubeletRestarted", Message: "The kubelet was restarted: " + exit.Reason}, eventBurst
	default:
		return nil, 0
	}
}
