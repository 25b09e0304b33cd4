package nodeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	xmaps "github.com/siderolabs/gen/maps"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

const (
	defaultDrainTimeout = 5 * time.Minute
	evictRetryInterval  = 2 * time.Second
)

// Drain cordons the Node for an operator, evicts its pods, and waits until they are gone.
// The cordon stays until Uncordon, even after an error. A timeout of 0 means five minutes.
// progress is called from the caller's goroutine.
func (c *Cluster) Drain(ctx context.Context, timeout time.Duration, progress func(string)) error {
	return c.drain(ctx, operatorOwner, timeout, &drainer{progress: progress})
}

// DrainForChange is Drain for a config change. Call Hold first: the cordon stays until that is released.
// blocked, unless it is nil, is told when an eviction is refused, and "" once none is.
func (c *Cluster) DrainForChange(ctx context.Context, timeout time.Duration, progress, blocked func(string)) error {
	defer c.Hold()()

	return c.drain(ctx, changeOwner, timeout, &drainer{progress: progress, blocked: blocked})
}

// DrainHeld is DrainForChange for a rollback. If it is given the IDs of pods, it evicts only those.
func (c *Cluster) DrainHeld(ctx context.Context, timeout time.Duration, progress func(string), only ...string) error {
	defer c.Hold()()

	return c.drain(ctx, changeOwner, timeout, &drainer{progress: progress, only: only})
}

func (c *Cluster) drain(ctx context.Context, owner cordonOwner, timeout time.Duration, d *drainer) error {
	defer clock.Untimed(ctx)()

	name, err := c.cordon(ctx, owner, d.progress)
	if err != nil {
		return err
	}

	// This context has no deadline: with one, client-go's rate limiter would fail requests early, with its own errors.
	timeout = cmp.Or(timeout, defaultDrainTimeout)
	limited, cancel := context.WithCancel(ctx)

	defer cancel()
	defer time.AfterFunc(timeout, cancel).Stop()

	defer d.reportBlocked("")

	d.cluster, d.name, d.evictions = c, name, map[string]*eviction{}
	if err = d.run(limited); err == nil || limited.Err() == nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}

	err = fmt.Errorf("the drain did not finish in %s:%s", timeout, d.describeRemaining())
	c.Announce(true, "DrainFailed", err.Error())

	if owner == operatorOwner {
		return fmt.Errorf("%w\nThe Node stays cordoned. Run `keelson drain` to continue, or `keelson uncordon` to give up", err)
	}

	return err
}

// drainer is one drain in progress.
type drainer struct {
	cluster  *Cluster
	name     string
	progress func(string)
	// blocked may be nil. blockedBy is what it was last told.
	blocked   func(string)
	blockedBy string
	// only limits the drain to these pods, unless it is empty.
	only []string
	// evictions has the remaining pods, by UID.
	evictions map[string]*eviction
	// waitingFor says why the last round failed, if it did.
	waitingFor string
}

type eviction struct {
	podID     string
	accepted  bool
	lastError string
	retryAt   time.Time
}

var errUncordoned = errors.New("the Node was uncordoned during the drain; drain it again if that was a mistake")

func (d *drainer) run(ctx context.Context) error {
	for {
		s, changed := d.cluster.subscribe()
		if s.Name != d.name {
			return errors.New("the node's name changed during the drain; drain it again")
		} else if d.cluster.paused(ctx) {
			return errPaused
		}

		done, err := d.round(ctx, s)
		if done || errors.Is(err, errUncordoned) {
			return err
		}

		if err == nil {
			d.waitingFor = ""
		} else if line := "waiting for " + err.Error(); line != d.waitingFor && ctx.Err() == nil {
			d.waitingFor = line
			d.progress(line)
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		case <-time.After(evictRetryInterval):
		}
	}
}

// round evicts what it can. The watches may lag, so it asks the server before it ends the drain for any reason.
func (d *drainer) round(ctx context.Context, s Snapshot) (done bool, err error) {
	if !s.Live {
		return false, fmt.Errorf("a connection to the cluster: %w", cmp.Or(s.Err, errors.New("still connecting")))
	}

	if s.Node == nil || !s.Node.Spec.Unschedulable {
		if node, err := s.client.node(ctx, d.name); err != nil {
			return false, s.requestError(err)
		} else if !node.Spec.Unschedulable {
			return false, errUncordoned
		}
	}

	pods := d.evictable(s.Pods)
	if len(pods) == 0 {
		if s.Pods, err = listPods(ctx, s.client.listWatch("pods", "spec.nodeName="+d.name, "")); err != nil {
			return false, s.requestError(err)
		}

		pods = d.evictable(s.Pods)
	}

	for uid, e := range d.evictions {
		if !slices.ContainsFunc(pods, func(p *Pod) bool { return p.UID == uid }) {
			delete(d.evictions, uid)
			d.progress(fmt.Sprintf("%s is gone; %d to go", e.podID, len(pods)))
		}
	}

	for _, p := range pods {
		d.evict(ctx, s.client, p)
	}

	d.reportBlocked(d.refusal(pods))

	return len(pods) == 0, nil
}

// refusal describes the first of the pods whose eviction the API server refuses. It is "" if there is none.
func (d *drainer) refusal(pods []*Pod) string {
	var refused []*eviction

	for _, p := range pods {
		if e := d.evictions[p.UID]; !e.accepted && e.lastError != "" {
			refused = append(refused, e)
		}
	}

	switch len(refused) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("pod %s cannot be evicted: %s", refused[0].podID, refused[0].lastError)
	default:
		return fmt.Sprintf("pod %s and %d more cannot be evicted: %s", refused[0].podID, len(refused)-1, refused[0].lastError)
	}
}

func (d *drainer) reportBlocked(by string) {
	if d.blocked != nil && by != d.blockedBy {
		d.blockedBy = by
		d.blocked(by)
	}
}

// evictable skips finished pods, and those that would be recreated on this node at once.
func (d *drainer) evictable(pods map[string]*Pod) []*Pod {
	return slices.DeleteFunc(slices.SortedFunc(maps.Values(pods), func(a, b *Pod) int { return cmp.Compare(a.ID, b.ID) }), func(p *Pod) bool {
		// A terminating pod can reach its final phase before the kubelet has cleaned it up.
		finished := !p.Terminating && (p.Phase == string(corev1.PodSucceeded) || p.Phase == string(corev1.PodFailed))

		return finished || p.Mirror || strings.HasPrefix(p.Owner, "DaemonSet/") || len(d.only) > 0 && !slices.Contains(d.only, p.ID)
	})
}

func (d *drainer) evict(ctx context.Context, c *client, p *Pod) {
	e := cmp.Or(d.evictions[p.UID], &eviction{podID: p.ID})
	d.evictions[p.UID], e.accepted = e, e.accepted || p.Terminating

	if e.accepted || time.Now().Before(e.retryAt) {
		return
	}

	switch err := c.evict(ctx, p); {
	case ctx.Err() != nil:
	case err == nil && p.Owner == "":
		e.accepted = true
		d.progress("evicting " + p.ID + ", which has no controller to replace it")
	case err == nil:
		e.accepted = true
		d.progress("evicting " + p.ID)
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		e.retryAt = time.Now().Add(evictRetryInterval) // the pod is already gone, and the watch will report that
	default:
		e.retryAt = time.Now().Add(max(evictRetryInterval, new(apiclient.Backoff).Next(err)))

		if message := evictionError(err); message != e.lastError {
			e.lastError = message
			d.progress(p.ID + " cannot be evicted yet: " + message)
		}
	}
}

// evictionError takes the disruption budget's name from the error, because a node may not read budgets.
func evictionError(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}

	return apiclient.Explain(err).Error()
}

func (c *client) evict(ctx context.Context, p *Pod) error {
	namespace, name, _ := strings.Cut(p.ID, "/")

	body, _ := json.Marshal(policyv1.Eviction{ // cannot fail: it has only strings
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(p.UID)},
	})

	return apiclient.Do(ctx, c.rest.Post().Namespace(namespace).Resource("pods").Name(name).SubResource("eviction").SetHeader("Content-Type", "application/json").Body(body)).Error()
}

// describeRemaining has one line for each reason that the drain has not finished.
func (d *drainer) describeRemaining() string {
	const maxLines = 20

	lines := xmaps.ToSlice(d.evictions, func(_ string, e *eviction) string {
		if e.accepted {
			return e.podID + ": it is still terminating"
		}

		return e.podID + ": " + cmp.Or(e.lastError, "it has not been evicted yet")
	})
	slices.Sort(lines)

	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf("and %d more", len(lines)-maxLines))
	}

	if d.waitingFor != "" || len(lines) == 0 {
		lines = append(lines, cmp.Or(d.waitingFor, "the pods have not been listed yet"))
	}

	return "\n  " + strings.Join(lines, "\n  ")
}
