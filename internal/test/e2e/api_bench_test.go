//go:build linux && e2e

package e2e_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func (n *node) agent() *client.Client {
	agent, err := client.New(client.WithSocket(n.Path(client.DefaultSocket)))
	n.must(err)
	n.t.Cleanup(func() { _ = agent.Close() })

	return agent
}

func (n *node) agentMiB() float64 {
	kib, err := strconv.ParseFloat(n.sh(`awk '/^VmRSS/ {print $2}' /proc/$(systemctl show --value -p MainPID %s)/status`, rig.Unit), 64)
	n.must(err)

	return kib / 1024
}

// BenchmarkGet times a thousand reads of the KubeletSpec in each round, from the call to the typed resource.
func BenchmarkGet(b *testing.B) {
	n := newNode(b, sandbox.HostOptions{Name: "get"})
	n.join()

	var (
		st    = n.agent().State()
		times []time.Duration
	)

	for b.Loop() {
		for range 1000 {
			began := time.Now()
			_, err := safe.StateGetByID[*k8s.KubeletSpec](b.Context(), st, k8s.KubeletSpecID)
			times = append(times, time.Since(began))

			n.must(err)
		}
	}

	report(b, "get", times)
	b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, "get-p99-ms")
}

// BenchmarkAThousandWatchers measures the time from a write of the Service until the last watcher,
// of those on ten connections, receives it. It also reports the agent's resident memory.
func BenchmarkAThousandWatchers(b *testing.B) {
	const watchers, connections = 1000, 10

	n := newNode(b, sandbox.HostOptions{Name: "watchers"})
	n.join()

	agent, before := n.agent(), n.agentMiB()
	ctx, cancel := context.WithCancel(b.Context())
	events := make(chan state.Event, 4*watchers)

	for range connections {
		st := n.agent().State()
		for range watchers / connections {
			n.must(st.WatchKind(ctx, runtime.NewService("", runtime.ServiceSpec{}).Metadata(), events))
		}
	}

	var times []time.Duration

	for paused := true; b.Loop(); paused = !paused {
		n.must(map[bool]func(context.Context) error{true: agent.Pause, false: agent.Resume}[paused](ctx))

		var delays []time.Duration

		for len(delays) < watchers {
			event := <-events
			n.must(event.Error)

			if event.Resource.(*runtime.Service).TypedSpec().Paused == paused && event.Old.(*runtime.Service).TypedSpec().Paused != paused {
				delays = append(delays, time.Since(event.Resource.Metadata().Updated()))
			}
		}

		times = append(times, slices.Max(delays))
	}

	with := n.agentMiB()

	cancel()

	// The agent releases memory within ten seconds of a burst.
	time.Sleep(15 * time.Second)
	report(b, "last-watcher", times)

	for when, size := range map[string]float64{"before": before, "with": with, "after": n.agentMiB()} {
		b.ReportMetric(size, when+"-MiB")
	}
}
