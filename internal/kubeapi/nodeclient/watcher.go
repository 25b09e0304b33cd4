package nodeclient

import (
	"context"
	"maps"
	"reflect"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// The delay after a failure doubles from the first to the last, with up to half as much again at random.
	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 5 * time.Second
	// stableAfter is how long the watches have to hold for the backoff to start over.
	stableAfter = 10 * time.Second
)

// watcher keeps the view's Node and pods up to date, through one client.
type watcher struct {
	cluster     *Cluster
	client      *client
	name        string
	nodes, pods feed
}

func newWatcher(cluster *Cluster, c *client, name string) *watcher {
	return &watcher{
		cluster: cluster, client: c, name: name,
		nodes: feed{get: c.getter("nodes"), selector: "metadata.name=" + name},
		pods:  podFeed(c, name, anyVersion),
	}
}

func podFeed(c *client, node, version string) feed {
	return feed{get: c.getter("pods"), selector: "spec.nodeName=" + node, version: version}
}

func (w *watcher) run(ctx context.Context) {
	for failures := 0; ; failures++ {
		listed, err := w.list(ctx)
		if began := time.Now(); err == nil {
			if err = w.follow(ctx, listed); time.Since(began) >= stableAfter {
				failures = 0
			}
		}

		if ctx.Err() != nil {
			return
		}

		if expired(err) && failures == 0 {
			continue // in the ordinary course of things: a new list makes up for it
		}

		w.cluster.update(func(v *view) { v.live, v.trouble = false, v.away(err) })

		select {
		case <-ctx.Done():
			return
		case <-time.After(Backoff(failures, err)):
		}
	}
}

// Backoff is the delay after so many failures. It is never shorter than a busy server asks for, up to a minute.
func Backoff(failures int, err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)

	return wait.Jitter(max(min(firstBackoff<<min(failures, 16), lastBackoff), time.Duration(min(seconds, 60))*time.Second), 0.5)
}

// list returns what there is to see.
func (w *watcher) list(ctx context.Context) (listed view, err error) {
	if listed.serverVersion, err = w.client.serverVersion(ctx); err != nil {
		return listed, err
	}

	var nodes corev1.NodeList
	if err := w.nodes.list(ctx, &nodes); err != nil {
		return listed, err
	} else if len(nodes.Items) > 0 {
		listed.node = &nodes.Items[0]
	}

	listed.pods, err = listPods(ctx, &w.pods)

	return listed, err
}

func listPods(ctx context.Context, f *feed) (map[string]*pod, error) {
	var list corev1.PodList
	if err := f.list(ctx, &list); err != nil {
		return nil, err
	}

	pods := make(map[string]*pod, len(list.Items))

	for i := range list.Items {
		p := podOf(&list.Items[i])
		pods[p.id] = p
	}

	return pods, nil
}

// follow makes the lists the view once both watches are open, and only then applies their events.
func (w *watcher) follow(ctx context.Context, listed view) error {
	var (
		open atomic.Int32
		both = make(chan struct{})
	)

	group, ctx := errgroup.WithContext(ctx)
	opened := func() error {
		if open.Add(1) == 2 {
			listed.name, listed.client, listed.live = w.name, w.client, true
			w.cluster.update(func(v *view) { *v, listed = listed, view{} })
			close(both)
		}

		select {
		case <-both:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	group.Go(func() error { return w.nodes.follow(ctx, opened, w.apply) })
	group.Go(func() error { return w.pods.follow(ctx, opened, w.apply) })

	return group.Wait()
}

func (w *watcher) apply(object runtime.Object, deleted bool) {
	switch object := object.(type) {
	case *corev1.Node:
		if deleted {
			object = nil
		}

		w.cluster.update(func(v *view) { v.node = object })
	case *corev1.Pod:
		p := podOf(object)
		if v, _ := w.cluster.look(); !deleted && reflect.DeepEqual(v.pods[p.id], p) {
			return
		}

		w.cluster.update(func(v *view) {
			v.pods = maps.Clone(v.pods)
			if v.pods[p.id] = p; deleted {
				delete(v.pods, p.id)
			}
		})
	}
}
