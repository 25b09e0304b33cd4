package doctor

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// probe is a check that counts its runs.
type probe struct {
	runs   atomic.Int32
	broken atomic.Bool
}

func (p *probe) run(e *exam) verdict {
	if p.runs.Add(1); p.broken.Load() {
		return failed("it broke").fix("mend it")
	}

	return ok("for %d pods", e.settings.MaxPods)
}

func start(t *testing.T, checks ...*check) *controllertest.Runtime {
	r := controllertest.Start(t, newController(checks, func(context.Context) (Target, error) { return Target{Spec: specOf("")}, nil }))
	r.Advance(afterChange)

	return r
}

func warnings(r *controllertest.Runtime) []string {
	controllertest.AssertStatus(r, ControllerName, runtime.ControllerReady, "")

	return controllertest.Get[*runtime.ControllerStatus](r, ControllerName).TypedSpec().Warnings
}

func TestWhenChecksRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var near, far probe

		r := start(t, &check{name: "near", run: near.run}, &check{name: "far", kind: remote, run: far.run})
		runsIn := func(d time.Duration) [2]int32 {
			r.Advance(d)

			return [2]int32{near.runs.Swap(0), far.runs.Swap(0)}
		}

		controllertest.AssertSpec(r, host.NewHostCheck("near", host.HostCheckSpec{Result: host.CheckOK, Message: "for 110 pods"}))
		assert.Equal(t, [2]int32{1, 1}, runsIn(0))
		assert.Equal(t, [2]int32{12, 0}, runsIn(time.Hour), "idle")
		controllertest.AssertVersions[*host.HostCheck](r, "near", 1)

		r.Set(k8s.NewKubeletSpec(specOf(`"maxPods":5`)), k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{CA: "a"}))
		assert.Equal(t, [2]int32{1, 1}, runsIn(time.Second), "a new spec")
		controllertest.AssertSpec(r, host.NewHostCheck("far", host.HostCheckSpec{Result: host.CheckOK, Message: "for 5 pods"}))

		near.broken.Store(true)
		r.Set(runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{PID: 7}))
		assert.Equal(t, [2]int32{1, 0}, runsIn(afterChange), "a new kubelet")
		assert.Equal(t, []string{"host check near: it broke; mend it"}, warnings(r))
		assert.Equal(t, [2]int32{10, 0}, runsIn(10*whileFailing), "failing")
		controllertest.AssertVersions[*host.HostCheck](r, "near", 3)

		near.broken.Store(false)
		assert.Equal(t, [2]int32{1, 0}, runsIn(time.Minute), "healed")
		assert.Empty(t, warnings(r))

		far.broken.Store(true)
		r.Set(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{CA: "b"}))
		assert.Equal(t, [2]int32{1, 3}, runsIn(afterChange+2*whileFailing), "the API server is away")
	})
}

func TestACheckThatHangsOrPanicsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var quick, slow probe

		release := make(chan struct{})
		r := start(t,
			&check{name: "slow", run: func(e *exam) verdict { v := slow.run(e); <-release; return v }},
			&check{name: "buggy", run: func(*exam) verdict { panic("oops") }},
			&check{name: "quick", run: quick.run})
		result := func(name string) host.CheckResult {
			return controllertest.Get[*host.HostCheck](r, name).TypedSpec().Result
		}

		assert.Equal(t, host.CheckOK, result("quick"))
		assert.Equal(t, host.CheckSkipped, result("buggy"))

		r.Advance(time.Minute)
		assert.Equal(t, host.CheckFailed, result("slow"))
		assert.EqualValues(t, 1, slow.runs.Load())

		close(release)
		r.Advance(patience + whileFailing)
		assert.Equal(t, host.CheckOK, result("slow"))
	})
}
