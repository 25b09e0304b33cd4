//go:build linux && e2e

package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/controllers/nodepatch"
	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

// swarm is many real agents, each with its own credential and connection, on made-up nodes.
type swarm struct {
	operator

	// requests counts all, writes those that are not reads, and events those that watches deliver.
	requests, writes, events atomic.Int64

	mutex sync.Mutex
	// down has the nodes whose kubelets are restarting; busiest has its size at each one's start.
	down    map[string]bool
	busiest []int
	drones  map[string]*drone
}

// drone is a made-up node. A patch restarts its kubelet unless it says "quiet", and fails if it has the node's name.
type drone struct {
	*swarm

	condition nodepatch.Condition
	client    rest.Interface
	// first, if set, is called before each change, and may end it.
	first func(context.Context, nodepatch.Work) error
	stop  func()
}

func (d *drone) Condition(context.Context) nodepatch.Condition { return d.condition }

func (*drone) Preview(_ context.Context, work nodepatch.Work) (bool, error) {
	return !strings.Contains(work.Text, "quiet"), nil
}

func (d *drone) Apply(ctx context.Context, work nodepatch.Work) error {
	const restart = 100 * time.Millisecond

	if d.first != nil {
		if err := d.first(ctx, work); err != nil {
			return err
		}
	}

	if work.HasSlot {
		d.locked(func() { d.down[d.condition.Node] = true; d.busiest = append(d.busiest, len(d.down)) })
		time.Sleep(restart)
		d.locked(func() { delete(d.down, d.condition.Node) })
	}

	if strings.Contains(work.Text, d.condition.Node) {
		return errors.New("it is allergic")
	}

	held := maps.Clone(d.condition.Patches)
	if held[work.Name] = (rollout.Held{Digest: rollout.Digest(work.Text)}); work.Remove {
		delete(held, work.Name)
	}

	d.condition.Patches, d.condition.Revision = held, d.condition.Revision+1

	return nil
}

func (s *swarm) locked(do func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	do()
}

// restarts returns how many kubelets were down at each restart since the last call.
func (s *swarm) restarts() (busiest []int) {
	s.locked(func() { busiest, s.busiest = s.busiest, nil })

	return busiest
}

type counted struct {
	*swarm

	next http.RoundTripper
}

func (c counted) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.requests.Add(1); request.Method != http.MethodGet {
		c.writes.Add(1)
	}

	response, err := c.next.RoundTrip(request)
	if err == nil && request.URL.Query().Has("watch") {
		response.Body = eventCounter{response.Body, c.swarm}
	}

	return response, err
}

// eventCounter relies on a watch's having a line for each event.
type eventCounter struct {
	io.ReadCloser

	swarm *swarm
}

func (c eventCounter) Read(into []byte) (int, error) {
	n, err := c.ReadCloser.Read(into)
	c.swarm.events.Add(int64(bytes.Count(into[:n], []byte("\n")) - bytes.Count(into[:n], []byte(`{"type":"BOOKMARK"`))))

	return n, err
}

func newSwarm(t testing.TB, size int) *swarm {
	s := &swarm{operator: newOperator(t, ownRig(t)), down: map[string]bool{}, drones: map[string]*drone{}}
	s.sh("keelson cluster prepare")

	for i := range size {
		s.add(fmt.Sprintf("drone-%03d", i), "a").start()
	}

	s.prints("echo $(keelson cluster status | grep -c healthy) nodes", fmt.Sprint(size, " nodes"))

	return s
}

func (s *swarm) add(name, pool string) *drone {
	cluster := s.rig.Cluster

	created, err := cluster.Core().Nodes().Create(s.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}, metav1.CreateOptions{})
	s.must(err)

	credential, err := cluster.NodeCredential(name, time.Now().Add(time.Hour))
	s.must(err)

	config := dynamic.ConfigFor(cluster.RESTConfig())
	config.CertData, config.KeyData, config.BearerToken = credential, credential, ""
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counted{s, next} })

	client, err := rest.UnversionedRESTClientFor(config)
	s.must(err)

	s.drones[name] = &drone{swarm: s, client: client, condition: nodepatch.Condition{
		Report: rollout.Report{Node: name, Revision: 1, Health: "healthy", Patches: map[string]rollout.Held{}}, UID: string(created.UID), Labels: created.Labels,
	}}

	return s.drones[name]
}

// start starts a new agent on the node.
func (d *drone) start() {
	var running sync.WaitGroup

	a := &nodepatch.Agent{Client: func() rest.Interface { return d.client }, Tell: func(error, []string) {}, Node: d}
	ctx, cancel := context.WithCancel(d.t.Context())
	name := d.condition.Node

	running.Go(func() { a.Run(ctx, name) })

	d.stop = func() { cancel(); running.Wait() }
	d.t.Cleanup(d.stop)
}
