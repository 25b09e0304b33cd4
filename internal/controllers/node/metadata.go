package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// sourceGracePeriod is how long a controller has, after the agent starts, to write its NodeMetadata again.
	sourceGracePeriod = time.Minute
	// refusalRetryDelay is the delay before an edit that the server has refused is tried again.
	refusalRetryDelay = time.Minute
	// After a burst, the Node is written at most this often, in case another controller reverts each write.
	writeInterval = 2 * time.Second
	writeBurst    = 10
)

// metadataController writes the Node's labels and annotations, and removes stale cordons.
type metadataController struct {
	cluster *nodeclient.Cluster
	writes  *rate.Limiter
	started time.Time
	// seenSources has the ID of every NodeMetadata seen so far.
	seenSources map[string]bool
	refusals    map[edit]refusal
}

type refusal struct {
	retryAt time.Time
	warning string
}

func (c *metadataController) step(ctx context.Context, step *reconcile.Step) error {
	s := c.cluster.Snapshot()

	switch service := kubeletService(ctx, step); {
	case s.Standalone:
		return nil
	case !s.Live || s.Node == nil:
		return reconcile.WaitingOn(k8s.NodeStatusType, "the Node")
	case service.State == "":
		return reconcile.WaitingOn(runtime.ServiceType, "the Service, which says whether the node is paused")
	case service.Paused:
		return nil
	}

	err := cmp.Or(c.syncMetadata(ctx, step, s), c.removeStaleCordon(ctx, step, s))
	if apierrors.IsNotFound(err) {
		return reconcile.WaitingOn(k8s.NodeStatusType, "the Node")
	}

	return err
}

func (c *metadataController) mayWrite(step *reconcile.Step) bool {
	allowed := c.writes.Allow()
	if !allowed {
		step.After(writeInterval)
	}

	return allowed
}

func (c *metadataController) removeStaleCordon(ctx context.Context, step *reconcile.Step, s nodeclient.Snapshot) error {
	if c.cluster.StaleCordonPatch(s.Node) == nil || !c.mayWrite(step) {
		return nil
	}

	if err := c.cluster.PatchCordon(ctx, s, c.cluster.StaleCordonPatch); err != nil {
		return fmt.Errorf("uncordon the Node after a change: %w", apiclient.Explain(err))
	}

	return nil
}

func (c *metadataController) syncMetadata(ctx context.Context, step *reconcile.Step, s nodeclient.Snapshot) error {
	sources, err := c.readSources(ctx, step)
	if err != nil {
		return err
	}

	desired := mergeSources(sources, s.Node)
	step.Warn(slices.Concat(desired.warnings, desired.taintAdvice(s.Node, c.pending))...)

	maps.DeleteFunc(c.refusals, func(_ edit, r refusal) bool { return !time.Now().Before(r.retryAt) })

	if desired.patch(s.Node, c.allowedEdits(desired, s.Node)) != nil && c.mayWrite(step) {
		err = c.write(ctx, s, desired)
	}

	for _, e := range desired.edits(s.Node, c.pending) {
		if r, found := c.refusals[e]; found {
			step.Warn(r.warning)
			step.After(time.Until(r.retryAt))
		}
	}

	if err != nil {
		return fmt.Errorf("write the Node's labels and annotations: %w", apiclient.Explain(err))
	}

	return nil
}

// readSources ignores revisions, so that a NodeMetadata that lags does not block the others.
func (c *metadataController) readSources(ctx context.Context, step *reconcile.Step) ([]*k8s.NodeMetadata, error) {
	if _, err := reconcile.Get[*k8s.NodeMetadata](ctx, step, k8s.NodeMetadataID); err != nil {
		return nil, err
	}

	list, err := safe.ReaderListAll[*k8s.NodeMetadata](ctx, step.Runtime())
	if err != nil {
		return nil, err
	}

	c.started = cmp.Or(c.started, time.Now())
	if remaining := sourceGracePeriod - time.Since(c.started); remaining > 0 {
		step.After(remaining)
	}

	for source := range list.All() {
		c.seenSources[source.Metadata().ID()] = true
	}

	return slices.DeleteFunc(slices.Collect(list.All()), func(m *k8s.NodeMetadata) bool { return m.Metadata().Phase() == resource.PhaseTearingDown }), nil
}

// pending reports whether a NodeMetadata that is missing may still appear.
func (c *metadataController) pending(source string) bool {
	return !c.seenSources[source] && time.Since(c.started) < sourceGracePeriod
}

// allowedEdits skips the edits that the server has recently refused.
func (c *metadataController) allowedEdits(desired desiredMetadata, node *corev1.Node) []edit {
	return slices.DeleteFunc(desired.edits(node, c.pending), func(e edit) bool { return c.refusals[e].warning != "" })
}

// write makes all edits in one patch. If the server refuses that, it makes them one by one, so that
// an edit that a policy forbids does not block the others.
func (c *metadataController) write(ctx context.Context, s nodeclient.Snapshot, desired desiredMetadata) error {
	patchExcept := func(skip func(edit) bool) error {
		return s.PatchNode(ctx, func(node *corev1.Node) *nodeclient.MergePatch {
			return desired.patch(node, slices.DeleteFunc(c.allowedEdits(desired, node), skip))
		})
	}

	edits := c.allowedEdits(desired, s.Node)
	if err := patchExcept(func(edit) bool { return false }); !apiclient.IsRefused(err) || len(edits) == 0 {
		return err
	}

	for _, e := range edits {
		if err := patchExcept(func(other edit) bool { return other != e }); apiclient.IsRefused(err) {
			c.refusals[e] = refusal{time.Now().Add(refusalRetryDelay), fmt.Sprintf("the API server refuses to change the %s %s (%.300s); an administrator can run: %s",
				e.kind, e.key, err, e.kubectl(s.Name, e.newValue(s.Node)))}
		} else if err != nil {
			return err
		}
	}

	return nil
}
