package nodeclient

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// Session keeps a Cluster connected. Connect and Disconnect choose the client, and must not be called
// concurrently. Run watches through that client.
type Session struct {
	Cluster *Cluster

	config clientConfig
}

// Connect reads the kubelet's certificate, and replaces the client if that or an argument has changed.
func (s *Session) Connect(name, endpoint, ca string) {
	certificate, err := os.ReadFile(s.Cluster.certificateFile)
	config := clientConfig{name, endpoint, ca, string(certificate)}

	if current := s.Cluster.Snapshot().client; config == s.config && (current == nil || time.Now().Before(current.expires)) {
		return
	}

	var next *client

	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w yet", apiclient.ErrNoCredential)
	} else if err == nil {
		next, err = newClient(config, s.Cluster.Dial)
	}

	// A certificate rotation does not make the observed state stale.
	rotated := err == nil && name == s.config.name && endpoint == s.config.endpoint && ca == s.config.ca

	s.replaceClient(config, func(now *Snapshot) {
		if now.Name != name {
			now.Standalone, now.Name, now.Observed = false, name, Observed{}
		}

		now.client, now.Endpoint, now.Live, now.Err = next, endpoint, now.Live && rotated, err
	})
}

// Disconnect is for a node that is standalone, or has no config. It drops the unsent Events of the
// cluster that the node has left, which would otherwise go to the next cluster that it joins.
func (s *Session) Disconnect(standalone bool) {
	if before := s.Cluster.Snapshot(); before.Name != "" || before.Standalone != standalone {
		s.replaceClient(clientConfig{}, func(now *Snapshot) { *now = Snapshot{Standalone: standalone, LeftAt: time.Now()} })
	}
}

// replaceClient closes the old client's connections, so that every watch moves to the new client.
func (s *Session) replaceClient(config clientConfig, change func(*Snapshot)) {
	if old := s.Cluster.Snapshot().client; old != nil {
		defer old.connections.CloseAll()
	}

	s.config = config
	s.Cluster.update(change)
}

// Run is Cluster.Watch, and also keeps the snapshot's Node and pods up to date. It can be run again after it returns.
func (s *Session) Run(ctx context.Context, wake func()) error {
	current := &watcher{}
	defer func() { current.stop() }()

	return s.Cluster.Watch(ctx, func() {
		if now := s.Cluster.Snapshot(); now.client != current.client {
			current.stop()
			current = startWatcher(ctx, s.Cluster, now.client, now.Name)
		}

		wake()
	})
}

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
			clock.Sleep(ctx, delay)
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
		p := PodOf(&list.Items[i])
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
			w.update(func(s *Snapshot) {
				s.ServerVersion, s.Pods, s.Live, s.Err = listed.ServerVersion, listed.Pods, true, nil
				s.setNode(listed.Node)
			})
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
		w.update(func(s *Snapshot) {
			// The event of a deletion has the Node's final state.
			if s.setNode(object); deleted {
				s.setNode(nil)
			}
		})
	case *corev1.Pod:
		p := PodOf(object)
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
