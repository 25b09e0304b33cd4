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

// simulatedFleet runs real agents, each with its own credential and connection, on simulated nodes.
type simulatedFleet struct {
	operator

	// requests counts all requests, writes those that are not GETs, and events the watch events.
	requests, writes, events atomic.Int64

	mutex sync.Mutex
	// down has the nodes whose kubelets are restarting; downAtRestart has their number at the start of each restart.
	down          map[string]bool
	downAtRestart []int
	nodes         map[string]*simulatedNode
}

// simulatedNode restarts its kubelet for every patch that does not contain "quiet", and fails on one that contains its name.
type simulatedNode struct {
	*simulatedFleet

	condition nodepatch.Condition
	client    rest.Interface
	// beforeApply, if set, is called before each change, and may fail it.
	beforeApply func(context.Context, nodepatch.Work) error
	stop        func()
}

func (*simulatedNode) OptedIn() bool { return true }

func (n *simulatedNode) Condition(context.Context) nodepatch.Condition { return n.condition }

func (*simulatedNode) Preview(_ context.Context, work nodepatch.Work) (bool, error) {
	return !strings.Contains(work.Text, "quiet"), nil
}

func (n *simulatedNode) Apply(ctx context.Context, work nodepatch.Work) error {
	const restart = 100 * time.Millisecond

	if n.beforeApply != nil {
		if err := n.beforeApply(ctx, work); err != nil {
			return err
		}
	}

	if work.HasSlot {
		n.locked(func() { n.down[n.condition.Node] = true; n.downAtRestart = append(n.downAtRestart, len(n.down)) })
		time.Sleep(restart)
		n.locked(func() { delete(n.down, n.condition.Node) })
	}

	if strings.Contains(work.Text, n.condition.Node) {
		return errors.New("the kubelet crashed")
	}

	held := maps.Clone(n.condition.Patches)
	if held[work.Name] = (rollout.AppliedPatch{Digest: rollout.Digest(work.Text)}); work.Remove {
		delete(held, work.Name)
	}

	n.condition.Patches, n.condition.Revision = held, n.condition.Revision+1

	return nil
}

func (s *simulatedFleet) locked(do func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	do()
}

// restarts returns how many kubelets were down at each restart since the last call.
func (s *simulatedFleet) restarts() (downAtRestart []int) {
	s.locked(func() { downAtRestart, s.downAtRestart = s.downAtRestart, nil })

	return downAtRestart
}

type countingTransport struct {
	*simulatedFleet

	next http.RoundTripper
}

func (c countingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.requests.Add(1); request.Method != http.MethodGet {
		c.writes.Add(1)
	}

	response, err := c.next.RoundTrip(request)
	if err == nil && request.URL.Query().Has("watch") {
		response.Body = eventCounter{response.Body, c.simulatedFleet}
	}

	return response, err
}

// eventCounter assumes that a watch sends one line per event.
type eventCounter struct {
	io.ReadCloser

	simulatedFleet *simulatedFleet
}

func (c eventCounter) Read(into []byte) (int, error) {
	n, err := c.ReadCloser.Read(into)
	c.simulatedFleet.events.Add(int64(bytes.Count(into[:n], []byte("\n")) - bytes.Count(into[:n], []byte(`{"type":"BOOKMARK"`))))

	return n, err
}

func newSimulatedFleet(t testing.TB, size int) *simulatedFleet {
	s := &simulatedFleet{operator: newOperator(t, ownRig(t)), down: map[string]bool{}, nodes: map[string]*simulatedNode{}}
	s.sh("keelson cluster prepare")

	for i := range size {
		s.add(fmt.Sprintf("sim-%03d", i), "a").start()
	}

	s.prints("echo $(keelson cluster status | grep -c healthy) nodes", fmt.Sprint(size, " nodes"))

	return s
}

func (s *simulatedFleet) add(name, pool string) *simulatedNode {
	cluster := s.rig.Cluster

	created, err := cluster.Core().Nodes().Create(s.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}, metav1.CreateOptions{})
	s.must(err)

	credential, err := cluster.NodeCredential(name, time.Now().Add(time.Hour))
	s.must(err)

	config := dynamic.ConfigFor(cluster.RESTConfig())
	config.CertData, config.KeyData, config.BearerToken = credential, credential, ""
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{s, next} })

	client, err := rest.UnversionedRESTClientFor(config)
	s.must(err)

	s.nodes[name] = &simulatedNode{simulatedFleet: s, client: client, condition: nodepatch.Condition{
		Report: rollout.Report{Node: name, Revision: 1, Health: "healthy", Patches: map[string]rollout.AppliedPatch{}}, UID: string(created.UID), Labels: created.Labels,
	}}

	return s.nodes[name]
}

// start starts a new agent on the node.
func (n *simulatedNode) start() {
	var running sync.WaitGroup

	a := nodepatch.NewAgent(n, rollout.Client{REST: func() rest.Interface { return n.client }}, func(error, []string) {})
	ctx, cancel := context.WithCancel(n.t.Context())
	name := n.condition.Node

	running.Go(func() { a.Run(ctx, name) })

	n.stop = func() { cancel(); running.Wait() }
	n.t.Cleanup(n.stop)
}
