package node

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

const (
	// conditionInterval limits the writes of a new message for the same cause, such as a count of failures.
	// After a burst, it limits all writes, in case another controller reverts each one.
	conditionInterval = time.Minute
	conditionBurst    = 10
	// reconnectDelay lets the diagnosis see that an outage has ended, so that a whole fleet does not report it afterwards.
	reconnectDelay = 5 * time.Second
	// maxRefusalDelay limits the backoff after refusals. A policy that forbids the condition does so for every node, and for good.
	maxRefusalDelay = 15 * time.Minute
)

// conditionController writes the Node's condition KeelsonHealthy. It never fails or waits, because its own
// status is an input of the diagnosis that it publishes.
type conditionController struct {
	cluster *nodeclient.Cluster
	writes  *rate.Limiter
	backoff apiclient.Backoff

	liveSince, writtenAt, retryAt time.Time
	// patched is the last version of the Node that was patched. The snapshot has it until the watch delivers the result.
	patched      string
	refusal      error
	refusalDelay time.Duration
}

func (c *conditionController) step(ctx context.Context, step *reconcile.Step) error {
	s := c.cluster.Snapshot()
	if c.liveSince = cmp.Or(c.liveSince, time.Now()); !s.Live {
		c.liveSince = time.Time{}
	}

	current, next := s.ConditionUpdate()
	if next == nil {
		return nil
	}

	if c.delay(s, current, next) <= 0 {
		c.write(ctx, step.Logger, s, next)
	}

	step.After(c.delay(s, current, next))

	if c.refusal != nil {
		step.Warn(fmt.Sprintf("the API server refuses the Node's condition %s (%.300s); allow the node to patch nodes/status", nodeclient.ConditionType, c.refusal))
	}

	return nil
}

// delay is how long a write has to wait.
func (c *conditionController) delay(s nodeclient.Snapshot, current corev1.NodeCondition, next *corev1.NodeCondition) time.Duration {
	delay := max(time.Until(c.retryAt), time.Duration((1-c.writes.Tokens())*float64(conditionInterval)))

	if next.Status != corev1.ConditionTrue {
		delay = max(delay, reconnectDelay-time.Since(c.liveSince))
	}

	if next.Reason == current.Reason || s.Node.ResourceVersion == c.patched {
		delay = max(delay, conditionInterval-time.Since(c.writtenAt))
	}

	return delay
}

func (c *conditionController) write(ctx context.Context, logger *zap.Logger, s nodeclient.Snapshot, next *corev1.NodeCondition) {
	c.refusal = nil

	switch err := c.cluster.WriteCondition(ctx, s, next); {
	case err == nil:
		c.writes.Allow()
		c.writtenAt, c.patched, c.backoff.Failures, c.refusalDelay = time.Now(), s.Node.ResourceVersion, 0, 0
	case apiclient.IsRefused(err):
		c.refusalDelay = min(max(2*c.refusalDelay, refusalRetryDelay), maxRefusalDelay)
		c.refusal, c.retryAt = err, time.Now().Add(c.refusalDelay)
	default:
		logger.Debug("the Node's condition was not written, and will be retried", zap.Error(err))
		c.retryAt = time.Now().Add(c.backoff.Next(err))
	}
}
