package nodeclient

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// watcher keeps the snapshot's Node and pods up to date through one client. Without a client it does nothing.
type watcher struct {
	cluster     *Cluster
	client      *client
	nodes, pods *apiclient.ListWatch

	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startWatcher(ctx context.Context, cluster *Cluster, c *client, name string) *watcher {
	const anyVersion = "0" // the server may answer from its cache

	w := &watcher{cluster: cluster, client: c}
	if c != nil {
		w.nodes, w.pods = c.listWatch("nodes", "metadata.name="+name, ""), c.listWatch("pods", "spec.nodeName="+name, anyVersion)
		ctx, w.cancel = context.WithCancel(ctx)
		w.running.Go(func() { w.run(ctx) })
	}

	return w
}

func (w *watcher) stop() {
	if w.client != nil {
		w.cancel()
		w.running.Wait()
		w.client.connections.CloseAll()
		w.update(func(s *Snapshot) { s.Live = false })
	}
}

// update does nothing once the client has been replaced: the snapshot may describe another cluster by then.
func (w *watcher) update(change func(*Snapshot)) {
	w.cluster.update(func(s *Snapshot) {
		if s.client == w.client {
			change(s)
		}
	})
}

func (w *watcher) run(ctx context.Context) {
	for backoff := (apiclient.Backoff{}); ctx.Err() == nil; {
		listed, err := w.list(ctx)
		if err == nil {
			started := time.Now()
			err = w.watch(ctx, listed)

			if time.Since(started) >= apiclient.StableAfter {
				backoff.Failures = 0
			}
		}

		// One expired watch is routine: list again at once, and do not mark the snapshot as stale.
		if delay := backoff.Next(err); ctx.Err() == nil && (!apiclient.IsExpired(err) || backoff.Failures > 1) {
			w.update(func(s *Snapshot) { s.Live, s.Err = false, s.requestError(err) })
			apiclient.Sleep(ctx, delay)
		}
	}
}

func (w *watcher) list(ctx context.Context) (listed Observed, err error) {
	if listed.ServerVersion, err = w.client.serverVersion(ctx); err != nil {
		return listed, err
	}

	var nodes corev1.NodeList
	if err := w.nodes.List(ctx, &nodes); err != nil {
		return listed, err
	} else if len(nodes.Items) > 0 {
		listed.Node = &nodes.Items[0]
	}

	listed.Pods, err = listPods(ctx, w.pods)

	return listed, err
}

func listPods(ctx context.Context, l *apiclient.ListWatch) (map[string]*Pod, error) {
	var list corev1.PodList
	if err := l.List(ctx, &list); err != nil {
		return nil, err
	}

	pods := make(map[string]*Pod, len(list.Items))

	for i := range list.Items {
		p := podOf(&list.Items[i])
		pods[p.ID] = p
	}

	return pods, nil
}

// watch publishes the lists once both watches are open, and only then applies their events.
func (w *watcher) watch(ctx context.Context, listed Observed) error {
	var open atomic.Int32

	bothOpen := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	opened := func() error {
		if open.Add(1) == 2 {
			w.update(func(s *Snapshot) { s.Observed, s.Live, s.Err = listed, true, nil })
			listed = Observed{} // this closure lives as long as the watches, and must not keep old pods in memory

			close(bothOpen)
		}

		select {
		case <-bothOpen:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	group.Go(func() error { return w.nodes.Watch(ctx, opened, w.handle) })
	group.Go(func() error { return w.pods.Watch(ctx, opened, w.handle) })

	return group.Wait()
}

func (w *watcher) handle(object runtime.Object, deleted bool) {
	switch object := object.(type) {
	case *corev1.Node:
		if deleted {
			object = nil
		}

		w.update(func(s *Snapshot) { s.Node = object })
	case *corev1.Pod:
		p := podOf(object)
		if !deleted && reflect.DeepEqual(w.cluster.Snapshot().Pods[p.ID], p) {
			return
		}

		w.update(func(s *Snapshot) {
			s.Pods = maps.Clone(s.Pods)
			if s.Pods[p.ID] = p; deleted {
				delete(s.Pods, p.ID)
			}
		})
	}
}
