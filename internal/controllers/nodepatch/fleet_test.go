package nodepatch_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siderolabs/gen/ensure"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-project/keelson/internal/controllers/nodepatch"
	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

// restartTime is how long a fake kubelet is down. A queued node does not poll for at least 15 s, so
// a rollout that is complete before then was driven by wake-ups alone.
const restartTime = 500 * time.Millisecond

// fleet is a set of real agents on fake nodes. The server's mutex guards all of it.
type fleet struct {
	*apiServer

	t     *testing.T
	nodes []*fakeNode
	down  int
	// restarts has the number of kubelets that were down at the start of each restart.
	restarts []int
}

// fakeNode restarts its kubelet for every patch but "no restart". It refuses the patch "invalid",
// and fails on a patch that contains its name.
type fakeNode struct {
	*fleet

	name      string
	condition nodepatch.Condition
	optedOut  bool
	applyTime time.Duration
	// applyErr, if set, is the result of every Apply.
	applyErr error
	applied  []nodepatch.Work
	warnings []string

	trigger, stop func()
}

// runFleet runs a test with agents on nodes named n00, n01 and so on.
func runFleet(t *testing.T, size int, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{t: t, apiServer: &apiServer{objects: map[string]*object{}, changed: make(chan struct{})}}
		for range size {
			f.addNode().start()
		}

		f.advance(time.Second)
		test(t, f)
	})
}

func (f *fleet) addNode() *fakeNode {
	name := fmt.Sprintf("n%02d", len(f.nodes))
	n := &fakeNode{fleet: f, name: name, applyTime: restartTime, condition: nodepatch.Condition{
		Report: rollout.Report{Node: name, Revision: 1, Kubelet: "1.34.3", Health: "healthy", Patches: map[string]rollout.AppliedPatch{}}, UID: "uid-" + name,
	}}
	f.nodes = append(f.nodes, n)

	return n
}

func (n *fakeNode) start() {
	var running sync.WaitGroup

	client := rollout.Client{REST: n.client(n.name)}
	agent := nodepatch.NewAgent(n, client, func(_ error, warnings []string) { n.locked(func() { n.warnings = warnings }) })
	ctx, cancel := context.WithCancel(n.t.Context())

	running.Go(func() { agent.Run(ctx, n.name) })

	n.trigger, n.stop = agent.Trigger, func() { cancel(); running.Wait() }
	n.t.Cleanup(n.stop)
}

// edit changes the node, and notifies its agent as the controller does.
func (n *fakeNode) edit(change func()) {
	n.locked(change)
	n.trigger()
}

func (n *fakeNode) OptedIn() (optedIn bool) {
	n.locked(func() { optedIn = !n.optedOut })

	return optedIn
}

func (n *fakeNode) Condition(context.Context) (c nodepatch.Condition) {
	n.locked(func() { c = n.condition })

	return c
}

func (*fakeNode) Preview(_ context.Context, work nodepatch.Work) (bool, error) {
	if work.Text == "invalid" {
		return false, errors.New("the patch is invalid")
	}

	return work.Text != "no restart", nil
}

func (n *fakeNode) Apply(ctx context.Context, work nodepatch.Work) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()

	if n.applied = append(n.applied, work); work.HasSlot {
		n.down++
		n.restarts = append(n.restarts, n.down)

		defer func() { n.down-- }()
	}

	done := time.After(n.applyTime)

	n.mutex.Unlock()

	select {
	case <-done:
	case <-ctx.Done():
	}

	n.mutex.Lock()

	switch {
	case ctx.Err() != nil:
		return nodepatch.ErrBusy
	case n.applyErr != nil:
		return n.applyErr
	case strings.Contains(work.Text, n.name):
		return errors.New("the kubelet crashed")
	}

	patches := maps.Clone(n.condition.Patches)
	if patches[work.Name] = (rollout.AppliedPatch{Digest: rollout.Digest(work.Text)}); work.Remove {
		delete(patches, work.Name)
	}

	n.condition.Patches = patches
	n.condition.Revision++

	return nil
}

func (f *fleet) advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// setPatch writes the NodePatch "p", which selects all nodes. Each of fields is a JSON member of its spec.
func (f *fleet) setPatch(text string, fields ...string) {
	patch, spec := &object{}, strings.Join(append(fields, fmt.Sprintf(`"nodeSelector": {}, "patch": %q`, text)), ", ")
	require.NoError(f.t, patch.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "keelson.dev/v1alpha1", "kind": "NodePatch", "metadata": {"name": "p", "uid": "u"}, "spec": {%s}}`, spec)))
	f.locked(func() { f.store(patchesPath+"/p", patch) })
}

func (f *fleet) deletePatch() { f.locked(func() { f.store(patchesPath+"/p", nil) }) }

func (f *fleet) resume(retry bool) {
	require.NoError(f.t, rollout.Client{REST: f.client("admin")}.Resume(f.t.Context(), "p", retry))
}

// injectOnce injects a fault into the first request that matches.
func (f *fleet) injectOnce(injected fault, matches func(request) bool) {
	f.locked(func() {
		f.inject = func(r request) fault {
			if !matches(r) {
				return noFault
			}

			f.inject = nil

			return injected
		}
	})
}

func (f *fleet) configMap(name string) (found *object) {
	f.locked(func() { found = f.objects[configMapsPath+"/"+name].DeepCopy() })
	require.NotNil(f.t, found, name)

	return found
}

func (f *fleet) data(configMap, key string) string {
	value, _, _ := unstructured.NestedString(f.configMap(configMap).Object, "data", key)

	return value
}

func (f *fleet) rollout() (r rollout.Rollout) {
	ensure.NoError(json.Unmarshal([]byte(f.data("rollout.p", "rollout")), &r))

	return r
}

// slotHolder returns the node with the only slot.
func (f *fleet) slotHolder() *fakeNode {
	r := f.rollout()
	require.Len(f.t, r.Slots, 1)

	return f.nodes[slices.IndexFunc(f.nodes, func(n *fakeNode) bool { return r.HasSlot(n.name) })]
}

// updated counts the nodes that have this text of the patch.
func (f *fleet) updated(text string) (count int) {
	f.locked(func() {
		count = len(xslices.Filter(f.nodes, func(n *fakeNode) bool { return n.condition.Patches["p"].Digest == rollout.Digest(text) }))
	})

	return count
}

// takeRestarts returns and clears the log of restarts.
func (f *fleet) takeRestarts() (restarts []int) {
	f.locked(func() { restarts, f.restarts = f.restarts, nil })

	return restarts
}

// takeRequests returns and clears the log of requests, as "METHOD name". It omits watches.
func (f *fleet) takeRequests() (requests []string) {
	f.locked(func() {
		for _, r := range f.requests {
			if r.method != "WATCH" {
				requests = append(requests, r.method+" "+r.name)
			}
		}

		f.requests = nil
	})

	return requests
}
