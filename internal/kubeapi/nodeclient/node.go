package nodeclient

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// sourcePatience is how long after the agent's start a NodeMetadata may take to be written again.
	sourcePatience = time.Minute
	// refusalPause is how long an edit that the server has refused is left alone.
	refusalPause = time.Minute
	// After a burst, the Node is written at most this often: somebody may be undoing each write.
	writeInterval = 2 * time.Second
	writeBurst    = 10
)

// nodeKeeper makes all writes to the Node that nobody is waiting for.
type nodeKeeper struct {
	cluster *Cluster
	writes  *rate.Limiter
	began   time.Time
	// sources holds the ID of each NodeMetadata that has been seen.
	sources  map[string]bool
	refusals map[edit]refusal
}

type refusal struct {
	until   time.Time
	warning string
}

func (c *Cluster) nodeController() controller.Controller {
	k := &nodeKeeper{cluster: c, writes: rate.NewLimiter(rate.Every(writeInterval), writeBurst), sources: map[string]bool{}, refusals: map[edit]refusal{}}

	return &reconcile.Controller{
		ID:    "k8s.NodeController",
		In:    []controller.Input{reconcile.Input[*k8s.NodeMetadata](), reconcile.Input[*runtime.Service]()},
		Step:  k.step,
		Watch: c.wakeOnNews,
	}
}

func (k *nodeKeeper) step(ctx context.Context, step *reconcile.Step) error {
	v, _ := k.cluster.look()

	switch service := kubeletService(ctx, step); {
	case v.standalone:
		return nil
	case !v.live || v.node == nil:
		return reconcile.WaitingOn(k8s.NodeStatusType, "the Node")
	case service.State == "":
		return reconcile.WaitingOn(runtime.ServiceType, "the Service, which says whether the node is paused")
	case service.Paused:
		return nil
	}

	err := cmp.Or(k.keepMetadata(ctx, step, v), k.tidyCordon(ctx, step, v))
	if apierrors.IsNotFound(err) {
		return reconcile.WaitingOn(k8s.NodeStatusType, "the Node")
	}

	return err
}

func (k *nodeKeeper) mayWrite(step *reconcile.Step) bool {
	allowed := k.writes.Allow()
	if !allowed {
		step.After(writeInterval)
	}

	return allowed
}

func (k *nodeKeeper) tidyCordon(ctx context.Context, step *reconcile.Step, v view) error {
	if k.cluster.leftover(v.node) == nil || !k.mayWrite(step) {
		return nil
	}

	if err := k.cluster.amendCordon(ctx, v, k.cluster.leftover); err != nil {
		return fmt.Errorf("lift the cordon of a change that is over: %w", plain(err))
	}

	return nil
}

func (k *nodeKeeper) keepMetadata(ctx context.Context, step *reconcile.Step, v view) error {
	sources, err := k.readSources(ctx, step)
	if err != nil {
		return err
	}

	w := gather(sources, v.node)
	step.Warn(slices.Concat(w.warnings, w.taintAdvice(v.node, k.awaited))...)

	maps.DeleteFunc(k.refusals, func(_ edit, r refusal) bool { return !time.Now().Before(r.until) })

	if w.patch(v.node, k.edits(w, v.node)) != nil && k.mayWrite(step) {
		err = k.write(ctx, v, w)
	}

	for _, e := range w.edits(v.node, k.awaited) {
		if r, found := k.refusals[e]; found {
			step.Warn(r.warning)
			step.After(time.Until(r.until))
		}
	}

	if err != nil {
		return fmt.Errorf("write the Node's labels and annotations: %w", plain(err))
	}

	return nil
}

// readSources takes them whatever their revisions: one that lags must not hold up the others.
func (k *nodeKeeper) readSources(ctx context.Context, step *reconcile.Step) ([]*k8s.NodeMetadata, error) {
	if _, err := reconcile.Get[*k8s.NodeMetadata](ctx, step, k8s.NodeMetadataID); err != nil {
		return nil, err
	}

	list, err := safe.ReaderListAll[*k8s.NodeMetadata](ctx, step.Runtime())
	if err != nil {
		return nil, err
	}

	if k.began.IsZero() {
		k.began = time.Now()
	}

	if left := sourcePatience - time.Since(k.began); left > 0 {
		step.After(left)
	}

	for source := range list.All() {
		k.sources[source.Metadata().ID()] = true
	}

	return slices.DeleteFunc(slices.Collect(list.All()), func(m *k8s.NodeMetadata) bool { return m.Metadata().Phase() == resource.PhaseTearingDown }), nil
}

func (k *nodeKeeper) awaited(source string) bool {
	return !k.sources[source] && time.Since(k.began) < sourcePatience
}

// edits leaves out those that have been refused.
func (k *nodeKeeper) edits(w wishes, node *corev1.Node) []edit {
	return slices.DeleteFunc(w.edits(node, k.awaited), func(e edit) bool { return k.refusals[e].warning != "" })
}

// write makes all edits at once. If the server refuses that, it makes them one by one, so that
// what a policy forbids holds up nothing else.
func (k *nodeKeeper) write(ctx context.Context, v view, w wishes) error {
	amend := func(skip func(edit) bool) error {
		return v.client.amend(ctx, v.name, func(node *corev1.Node) *nodePatch { return w.patch(node, slices.DeleteFunc(k.edits(w, node), skip)) })
	}

	edits := k.edits(w, v.node)
	if err := amend(func(edit) bool { return false }); !refused(err) || len(edits) == 0 {
		return err
	}

	for _, e := range edits {
		if err := amend(func(other edit) bool { return other != e }); refused(err) {
			k.refusals[e] = refusal{time.Now().Add(refusalPause), fmt.Sprintf("the API server refuses to change the %s %s (%.300s); an administrator can: %s",
				e.kind, e.key, err, e.command(v.name, e.result(v.node)))}
		} else if err != nil {
			return err
		}
	}

	return nil
}
