package preflight_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/impl/namespaced"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	hostres "github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// runningNode has only what RejectedBy reads.
type runningNode struct {
	host.Source
	preflight.Supervisor

	addresses []hostres.Address
}

func (runningNode) Hostname() (hostres.HostnameSpec, error) {
	return hostres.HostnameSpec{Hostname: "a"}, nil
}

func (n runningNode) Addresses(context.Context, string) ([]hostres.Address, error) {
	return n.addresses, nil
}
func (runningNode) AddressesInUse() []netip.Addr                         { return nil }
func (runningNode) Environment(context.Context, string) plan.Environment { return plan.Environment{} }

func (runningNode) LastLaunch() (*launch.Launch, error) {
	return launch.New(k8s.KubeletSpecSpec{}, k8s.KubeletSecretsSpec{}, nil)
}

// overfullNode has 110 running pods, and a revision with room for 108.
func overfullNode(tb testing.TB) (*preflight.Checker, *store.Revision) {
	c, problems := machineconfig.Load(machineconfig.Layer{Data: []byte("machine: {kubelet: {extraConfig: {maxPods: 108}}}")})
	require.NoError(tb, problems.Err())

	st := state.WrapCore(namespaced.NewState(inmem.Build))
	add := func(id string, pod k8s.PodStatusSpec) {
		require.NoError(tb, st.Create(tb.Context(), k8s.NewPodStatus(id, pod)))
	}

	add(nodestate.CanaryPrefix+"a", k8s.PodStatusSpec{Phase: "Running", Mirror: true})
	add("n/done", k8s.PodStatusSpec{Phase: "Succeeded"})

	for i := range 110 {
		add(fmt.Sprint("n/", i), k8s.PodStatusSpec{
			Phase: "Running", Created: time.Unix(int64(i), 0), Requests: map[string]string{"cpu": "1m", "memory": "1Mi"},
		})
	}

	node := runningNode{addresses: plan.PlaceholderAddresses(c)}

	return &preflight.Checker{State: st, Host: node, Supervisor: node}, &store.Revision{Config: c}
}

func TestRejectedByCountsNeitherTheCanaryNorEndedPods(t *testing.T) {
	checker, revision := overfullNode(t)
	assert.Equal(t, []string{"n/108", "n/109"}, checker.RejectedBy(t.Context(), revision))
}

func BenchmarkRejectedBy(b *testing.B) {
	checker, revision := overfullNode(b)
	for b.Loop() {
		checker.RejectedBy(b.Context(), revision)
	}
}
