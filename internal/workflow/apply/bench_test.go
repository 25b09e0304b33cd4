package apply_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	cosi "github.com/cosi-project/runtime/pkg/controller/runtime"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/controllers/host"
	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// BenchmarkEditToSpec measures the time from a reload to the new KubeletSpec: reading the directory, the
// rules, the fsync of the revision, and the controllers. The host is fake, and no kubelet validates anything.
// "in-runtime" is the part after the MachineConfig is written.
func BenchmarkEditToSpec(b *testing.B) {
	n, st := newNode(b), state.WrapCore(engine.NewState())

	runtime, err := cosi.NewRuntime(st, zap.NewNop())
	require.NoError(b, err)

	configs := &pipeline.ConfigReader{}

	n.newSupervisor()

	for _, c := range append(pipeline.All(configs, nil, pipeline.WarnOnly), host.Controllers(n.machine, configs)...) {
		require.NoError(b, runtime.RegisterController(c))
	}

	go func() { assert.NoError(b, runtime.Run(b.Context())) }()

	specs := make(chan state.Event, 1)
	require.NoError(b, st.WatchKind(b.Context(), k8s.NewKubeletSpec(k8s.KubeletSpecSpec{}).Metadata(), specs))

	n.write("config.yaml", fmt.Sprintf("cluster: {controlPlane: {endpoint: 'https://api:6443'}, token: abcdef.0123456789abcdef, ca: {crt: %q}}", testpki.NewCA("ca").PEM))
	n.runLoop(st)
	<-specs

	var whole, inRuntime []time.Duration

	for b.Loop() {
		n.write("patches/edit.yaml", fmt.Sprintf("machine: {kubelet: {extraConfig: {maxPods: %d}}}", len(whole)+1))

		start := time.Now()
		events := n.submit(reload())

		spec := (<-specs).Resource.Metadata()
		whole = append(whole, time.Since(start))

		require.Equal(b, apply.Applied, outcomeOf(events).Outcome)

		active, err := safe.StateGetByID[*config.MachineConfig](b.Context(), st, config.MachineConfigID)
		require.NoError(b, err)

		inRuntime = append(inRuntime, spec.Updated().Sub(active.Metadata().Updated()))
	}

	for name, times := range map[string][]time.Duration{"whole": whole, "in-runtime": inRuntime} {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1e3, name+"-median-ms")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, name+"-p99-ms")
	}
}
