//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func report(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, name+"-median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1e3, name+"-max-ms")
}

func (n *node) state() state.State {
	c, err := client.New(client.WithSocket(n.Path(client.DefaultSocket)))
	n.must(err)
	n.t.Cleanup(func() { n.must(c.Close()) })

	return c.State()
}

// BenchmarkEditOnANode measures the time from a new MachineConfig to its KubeletSpec on a real agent,
// and the time from the start of an apply, which includes validation with the kubelet binary.
func BenchmarkEditOnANode(b *testing.B) {
	n := newNode(b, sandbox.HostOptions{Name: "edit"})
	n.join()

	var (
		st                 = n.state()
		toSpec, wholeApply []time.Duration
	)

	for b.Loop() {
		n.patch("pods", fmt.Sprintf("extraConfig: {maxPods: %d}", len(toSpec)+1))
		n.apply()

		active, err := safe.StateGetByID[*config.MachineConfig](n.ctx(), st, config.MachineConfigID)
		n.must(err)
		spec, err := safe.StateGetByID[*k8s.KubeletSpec](n.ctx(), st, k8s.KubeletSpecID)
		n.must(err)

		number, _ := active.Metadata().Annotations().Get(config.RevisionAnnotation)
		revision, err := safe.StateGetByID[*config.Revision](n.ctx(), st, number)
		n.must(err)

		toSpec = append(toSpec, spec.Metadata().Updated().Sub(active.Metadata().Updated()))
		wholeApply = append(wholeApply, spec.Metadata().Updated().Sub(revision.TypedSpec().Time))
	}

	report(b, "in-runtime", toSpec)
	report(b, "with-validation", wholeApply)
}

// BenchmarkRestartAfterKill measures the time from SIGKILL until the next kubelet process starts.
func BenchmarkRestartAfterKill(b *testing.B) {
	for name, use := range map[string]installer{"process": useBinary, "container": useImage} {
		b.Run(name, func(b *testing.B) {
			n := nodeWithKubelets(b, sandbox.HostOptions{Name: "kill"})
			use(n, currentVersion())
			n.join()

			var (
				st    = n.state()
				times []time.Duration
			)

			for b.Loop() {
				// A start resets the backoff, as a stable run would.
				n.sh("keelson service start")
				pid := n.healthy()

				nanoseconds, err := strconv.ParseInt(n.sh("date +%%s%%N; kill -9 %d", pid), 10, 64)
				n.must(err)

				service, err := st.WatchFor(n.ctx(), runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{}).Metadata(),
					state.WithCondition(func(r resource.Resource) (bool, error) {
						service, ok := r.(*runtime.Service)

						return ok && service.TypedSpec().PID != 0 && service.TypedSpec().PID != pid, nil
					}))
				n.must(err)

				times = append(times, service.Metadata().Updated().Sub(time.Unix(0, nanoseconds)))
			}

			report(b, "restart", times)
		})
	}
}
