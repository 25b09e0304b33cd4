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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/fleet"
	"github.com/keelson-project/keelson/internal/fleet/agent"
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
	stop    map[string]func()
}

// drone is a made-up node. A patch restarts its kubelet unless it says "quiet", and fails if it has the node's name.
type drone struct {
	*swarm

	condition agent.Condition
}

func (d *drone) Condition(context.Context) agent.Condition { return d.condition }

func (*drone) Preview(_ context.Context, work agent.Work) (bool, error) {
	return !strings.Contains(work.Text, "quiet"), nil
}

func (d *drone) Apply(_ context.Context, work agent.Work) error {
	const restart = 100 * time.Millisecond

	if work.HasSlot {
		d.locked(func() { d.down[d.condition.Node] = true; d.busiest = append(d.busiest, len(d.down)) })
		time.Sleep(restart)
		d.locked(func() { delete(d.down, d.condition.Node) })
	}

	if strings.Contains(work.Text, d.condition.Node) {
		return errors.New("it is allergic")
	}

	held := maps.Clone(d.condition.Patches)
	if held[work.Name] = (fleet.Held{Digest: fleet.Digest(work.Text)}); work.Remove {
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
	s := &swarm{operator: newOperator(t, ownRig(t)), down: map[string]bool{}, stop: map[string]func(){}}
	s.sh("keelson cluster prepare")

	for i := range size {
		s.add(fmt.Sprintf("drone-%03d", i))
	}

	s.prints("echo $(keelson cluster status | grep -c healthy) nodes", fmt.Sprint(size, " nodes"))

	return s
}

func (s *swarm) add(name string) {
	cluster := s.rig.Cluster

	created, err := cluster.Core().Nodes().Create(s.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": "a"}}}, metav1.CreateOptions{})
	s.must(err)

	credential, err := cluster.NodeCredential(name, time.Now().Add(time.Hour))
	s.must(err)

	config := dynamic.ConfigFor(cluster.RESTConfig())
	config.CertData, config.KeyData, config.BearerToken = credential, credential, ""
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counted{s, next} })

	client, err := rest.UnversionedRESTClientFor(config)
	s.must(err)

	a := &agent.Agent{Client: func() rest.Interface { return client }, Tell: func(error, []string) {}, Node: &drone{s, agent.Condition{
		Report: fleet.Report{Node: name, Revision: 1, Health: "healthy", Patches: map[string]fleet.Held{}}, UID: string(created.UID), Labels: created.Labels,
	}}}

	var running sync.WaitGroup

	ctx, cancel := context.WithCancel(s.t.Context())
	running.Go(func() { a.Run(ctx, name) })

	s.stop[name] = func() { cancel(); running.Wait() }
	s.t.Cleanup(s.stop[name])
}

func TestTakingTurns(t *testing.T) {
	t.Parallel()

	const size = 24

	s := newSwarm(t, size)

	t.Log("Nothing moves while it is paused. Then the first node goes alone, and the rest fill the slots")
	s.nodePatch("p", inPool, "first", `, "maxUnavailable": 4, "paused": true`)
	assert.Contains(t, s.fails("keelson cluster status --wait --timeout 1s"), "paused   0/24")
	s.nodePatch("p", inPool, "first", `, "maxUnavailable": 4`)
	s.sh(awaiting)

	restarts := s.restarts()
	assert.Len(t, restarts, size)
	assert.Equal(t, []int{1, 1}, restarts[:2])
	assert.LessOrEqual(t, slices.Max(restarts), 4)
	assert.Greater(t, slices.Max(restarts), 1)

	t.Log("A change that restarts nothing needs no slot")
	s.nodePatch("p", inPool, "quiet", "")
	s.sh(awaiting)
	assert.Empty(t, s.restarts())

	t.Log("One node's failure halts all, and a resumed rollout goes on without it")
	s.nodePatch("p", inPool, "drone-007", "")
	assert.Contains(t, s.fails(awaiting), "p is halted by drone-007:\n  it is allergic")
	assert.Regexp(t, `p +failed +23/24`, s.fails("keelson cluster resume p; "+awaiting))
	assert.Equal(t, slices.Repeat([]int{1}, size), s.restarts())
	assert.Contains(t, s.fails("keelson cluster resume p --retry; "+awaiting), "p is halted by drone-007")
	assert.Len(t, s.restarts(), 1)

	t.Log("A node that dies in the queue is passed over")
	s.nodePatch("q", inPool, strings.Join(slices.Collect(maps.Keys(s.stop)), " "), "")
	s.fails(awaiting + " q")
	s.prints("echo $(kubectl -n keelson-system get configmaps --show-labels | grep -c waiting.keelson.dev) wait", "23 wait")
	s.stop["drone-000"]()
	s.sh("kubectl delete nodepatch p")
	s.prints("keelson cluster status p", "applying   0/1 ")
}

// BenchmarkFleet rolls one patch over a swarm, ten nodes at a time, and then leaves the swarm alone for as long as a lease.
func BenchmarkFleet(b *testing.B) {
	for _, size := range []int{50, 500} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := newSwarm(b, size)
			requests, events, began := s.requests.Load(), s.events.Load(), time.Now()

			s.nodePatch("p", inPool, "first", `, "maxUnavailable": 10`)
			s.sh(awaiting)
			b.ReportMetric(time.Since(began).Seconds(), "rollout-s")

			// The last calls are followed up within this time.
			time.Sleep(15 * time.Second)
			b.ReportMetric(float64(s.requests.Load()-requests)/float64(size), "requests/node")
			b.ReportMetric(float64(s.events.Load()-events)/float64(size), "events/node")
			b.ReportMetric(float64(slices.Max(s.restarts())), "most-down")

			requests, writes := s.requests.Load(), s.writes.Load()

			time.Sleep(fleet.Lease)
			b.ReportMetric(float64(s.requests.Load()-requests), "idle-requests")
			b.ReportMetric(float64(s.writes.Load()-writes), "idle-writes")
			b.ReportMetric(0, "ns/op")
		})
	}
}
