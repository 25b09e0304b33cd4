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

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	defaultDrainTimeout = 5 * time.Minute
	// evictAgain is the time between tries at a pod that may not go yet.
	evictAgain = 2 * time.Second
)

// Drain cordons the Node for an operator and evicts its pods, and returns once they are gone.
// The cordon stays until Uncordon, also after an error. A timeout of 0 means five minutes.
// progress is called from the caller's goroutine.
func (c *Cluster) Drain(ctx context.Context, timeout time.Duration, progress func(string)) error {
	return c.drain(ctx, operator, timeout, progress)
}

// DrainHeld is Drain for a change. Its cordon lasts as long as a Hold that was taken before.
func (c *Cluster) DrainHeld(ctx context.Context, timeout time.Duration, progress func(string)) error {
	defer c.Hold()()

	return c.drain(ctx, change, timeout, progress)
}

func (c *Cluster) drain(ctx context.Context, whose cordoner, timeout time.Duration, progress func(string)) error {
	name, err := c.cordon(ctx, whose, progress)
	if err != nil {
		return err
	}

	// With a deadline instead, client-go's rate limiter would fail requests early, with errors of its own.
	timeout = cmp.Or(timeout, defaultDrainTimeout)
	limited, cancel := context.WithCancel(ctx)

	defer cancel()
	defer time.AfterFunc(timeout, cancel).Stop()

	d := &drain{cluster: c, name: name, progress: progress, departures: map[string]*departure{}}
	if err = d.run(limited); err == nil || limited.Err() == nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}

	err = fmt.Errorf("the drain did not finish in %s:%s", timeout, d.remaining())
	c.Announce(true, "DrainFailed", err.Error())

	if whose == operator {
		return fmt.Errorf("%w\nThe Node stays cordoned. Run `keelson drain` to go on, or `keelson uncordon` to give up", err)
	}

	return err
}

// drain is one attempt to empty the Node.
type drain struct {
	cluster  *Cluster
	name     string
	progress func(string)
	// departures holds, by UID, the pods that have yet to go.
	departures map[string]*departure
	// trouble is what keeps the last round from being made, if anything.
	trouble string
}

type departure struct {
	id      string
	evicted bool
	// obstacle is why its last eviction failed.
	obstacle string
	nextTry  time.Time
}

var errUncordoned = errors.New("the Node was uncordoned during the drain; drain it again if that was a mistake")

func (d *drain) run(ctx context.Context) error {
	for {
		v, news := d.cluster.look()
		if v.name != d.name {
			return errors.New("the node's name changed during the drain; drain it again")
		} else if d.cluster.paused(ctx) {
			return errPaused
		}

		done, err := d.round(ctx, v)
		if done || errors.Is(err, errUncordoned) {
			return err
		}

		if err == nil {
			d.trouble = ""
		} else if trouble := "waiting for " + err.Error(); trouble != d.trouble && ctx.Err() == nil {
			d.trouble = trouble
			d.progress(trouble)
		}

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-news:
		case <-time.After(evictAgain):
		}
	}
}

// round evicts what it can. The watches may lag, so the server itself is asked before the drain ends either way.
func (d *drain) round(ctx context.Context, v view) (done bool, err error) {
	if !v.live {
		return false, fmt.Errorf("contact with the cluster: %w", cmp.Or(v.trouble, errors.New("it is being made")))
	}

	if v.node == nil || !v.node.Spec.Unschedulable {
		if node, err := v.client.node(ctx, d.name); err != nil {
			return false, v.away(err)
		} else if !node.Spec.Unschedulable {
			return false, errUncordoned
		}
	}

	pods := evictable(v.pods)
	if len(pods) == 0 {
		if v.pods, err = listPods(ctx, new(podFeed(v.client, d.name, ""))); err != nil {
			return false, v.away(err)
		}

		pods = evictable(v.pods)
	}

	d.noteGone(pods)

	for _, p := range pods {
		d.evict(ctx, v.client, p)
	}

	return len(pods) == 0, nil
}

// evictable leaves out the pods that would be back at once, and those that have ended.
func evictable(pods map[string]*pod) []*pod {
	return slices.DeleteFunc(slices.SortedFunc(maps.Values(pods), func(a, b *pod) int { return cmp.Compare(a.id, b.id) }), func(p *pod) bool {
		// A pod that is being deleted may be in its last phase before the kubelet has let go of it.
		ended := !p.Terminating && (p.Phase == string(corev1.PodSucceeded) || p.Phase == string(corev1.PodFailed))

		return ended || p.Mirror || strings.HasPrefix(p.Owner, "DaemonSet/")
	})
}

func (d *drain) noteGone(pods []*pod) {
	for uid, departure := range d.departures {
		if !slices.ContainsFunc(pods, func(p *pod) bool { return p.UID == uid }) {
			delete(d.departures, uid)
			d.progress(fmt.Sprintf("%s is gone; %d to go", departure.id, len(pods)))
		}
	}
}

func (d *drain) evict(ctx context.Context, c *client, p *pod) {
	if d.departures[p.UID] == nil {
		d.departures[p.UID] = &departure{id: p.id}
	}

	state := d.departures[p.UID]
	if state.evicted = state.evicted || p.Terminating; state.evicted || time.Now().Before(state.nextTry) {
		return
	}

	switch err := c.evict(ctx, p); {
	case ctx.Err() != nil:
	case err == nil && p.Owner == "":
		state.evicted = true
		d.progress("evicting " + p.id + ", which has no controller to replace it")
	case err == nil:
		state.evicted = true
		d.progress("evicting " + p.id)
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		state.nextTry = time.Now().Add(evictAgain) // it has gone by itself, and the watch will say so
	default:
		state.nextTry = time.Now().Add(max(evictAgain, Backoff(0, err)))

		if obstacle := obstacleIn(err); obstacle != state.obstacle {
			state.obstacle = obstacle
			d.progress(p.id + " cannot go yet: " + obstacle)
		}
	}
}

// obstacleIn names the disruption budget, which a node cannot look up for itself.
func obstacleIn(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}

	return plain(err).Error()
}

func (c *client) evict(ctx context.Context, p *pod) error {
	namespace, name, _ := strings.Cut(p.id, "/")

	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(p.UID)},
	})
	if err != nil {
		return err
	}

	return do(ctx, c.rest.Post().Namespace(namespace).Resource("pods").Name(name).SubResource("eviction").SetHeader("Content-Type", "application/json").Body(body)).Error()
}

// remaining says what stood in the way, a line for each thing.
func (d *drain) remaining() string {
	const most = 20

	var lines []string

	for _, departure := range d.departures {
		if departure.evicted {
			lines = append(lines, departure.id+": it has not ended yet")
		} else {
			lines = append(lines, departure.id+": "+cmp.Or(departure.obstacle, "it has not been evicted yet"))
		}
	}

	if slices.Sort(lines); len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}

	if d.trouble != "" || len(lines) == 0 {
		lines = append(lines, cmp.Or(d.trouble, "the pods have not been listed yet"))
	}

	return "\n  " + strings.Join(lines, "\n  ")
}
