package hostcheck

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// fakeCheck counts its runs.
type fakeCheck struct {
	runs    atomic.Int32
	failing atomic.Bool
}

// fakeDoctor has one local and one remote check. A passing check reports the target's version.
type fakeDoctor struct {
	local, remote fakeCheck
	broken        atomic.Bool
}

func (d *fakeDoctor) run(_ context.Context, target doctor.Target, checks []*doctor.Check, report func(doctor.Outcome) error) (err error) {
	if d.broken.Load() {
		return errors.New("no netlink")
	}

	for _, check := range checks {
		fake := map[string]*fakeCheck{"local": &d.local, "remote": &d.remote}[check.Name]
		fake.runs.Add(1)

		outcome := doctor.Outcome{Name: check.Name, HostCheckSpec: host.HostCheckSpec{Result: host.CheckOK, Message: target.Spec.Version}}
		if fake.failing.Load() {
			outcome.HostCheckSpec = host.HostCheckSpec{Result: host.CheckFailed, Message: "it broke", Fix: "repair it"}
		}

		err = errors.Join(err, report(outcome))
	}

	return err
}

func start(t *testing.T, d *fakeDoctor) *controllertest.Runtime {
	r := controllertest.Start(t, newController([]*doctor.Check{{Name: "local"}, {Name: "remote", Kind: doctor.Remote}}, d.run))
	r.Advance(changeDelay)

	return r
}

func warnings(r *controllertest.Runtime) []string {
	const name = "host.CheckController"

	controllertest.AssertStatus(r, name, runtime.ControllerReady, "")

	return controllertest.Get[*runtime.ControllerStatus](r, name).TypedSpec().Warnings
}

func TestWhenChecksRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d fakeDoctor

		r := start(t, &d)
		runsIn := func(period time.Duration) [2]int32 {
			r.Advance(period)

			return [2]int32{d.local.runs.Swap(0), d.remote.runs.Swap(0)}
		}

		controllertest.AssertSpec(r, host.NewHostCheck("local", host.HostCheckSpec{Result: host.CheckOK}))
		assert.Equal(t, [2]int32{1, 1}, runsIn(0))
		assert.Equal(t, [2]int32{12, 0}, runsIn(time.Hour), "idle")
		controllertest.AssertVersions[*host.HostCheck](r, "local", 1)

		r.Set(k8s.NewKubeletSpec(k8s.KubeletSpecSpec{Version: "1.34.3"}), k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{CA: "a"}))
		assert.Equal(t, [2]int32{1, 1}, runsIn(time.Second), "a new spec")
		controllertest.AssertSpec(r, host.NewHostCheck("remote", host.HostCheckSpec{Result: host.CheckOK, Message: "1.34.3"}))

		d.local.failing.Store(true)
		r.Set(runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{PID: 7}))
		assert.Equal(t, [2]int32{1, 0}, runsIn(changeDelay), "a new kubelet")
		assert.Equal(t, []string{"host check local: it broke; repair it"}, warnings(r))
		assert.Equal(t, [2]int32{10, 0}, runsIn(10*retryInterval), "failing")
		controllertest.AssertVersions[*host.HostCheck](r, "local", 3)

		d.local.failing.Store(false)
		assert.Equal(t, [2]int32{1, 0}, runsIn(time.Minute), "recovered")
		assert.Empty(t, warnings(r))

		d.remote.failing.Store(true)
		r.Set(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{CA: "b"}))
		assert.Equal(t, [2]int32{1, 3}, runsIn(changeDelay+2*retryInterval), "the API server is unreachable")
	})
}

func TestASymptomOnTheNodeRunsTheChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d fakeDoctor

		r := start(t, &d)
		runsFor := func(node k8s.NodeStatusSpec) [2]int32 {
			d.local.runs.Store(0)
			d.remote.runs.Store(0)
			r.Set(k8s.NewNodeStatus(node))
			r.Advance(changeDelay)

			return [2]int32{d.local.runs.Load(), d.remote.runs.Load()}
		}
		pressure := func() k8s.NodeStatusSpec {
			return k8s.NodeStatusSpec{Conditions: []k8s.NodeCondition{{Type: "DiskPressure", Status: "True", Heartbeat: time.Now()}}}
		}

		d.local.failing.Store(true)
		assert.Equal(t, [2]int32{1, 0}, runsFor(pressure()))
		assert.Equal(t, [2]int32{0, 0}, runsFor(pressure()), "a heartbeat")

		d.local.failing.Store(false)
		assert.Equal(t, [2]int32{1, 1}, runsFor(k8s.NodeStatusSpec{Stale: true, StaleReason: "a"}))
		assert.Equal(t, [2]int32{1, 1}, runsFor(k8s.NodeStatusSpec{Stale: true, StaleReason: "b"}))
		assert.Equal(t, [2]int32{0, 0}, runsFor(k8s.NodeStatusSpec{}), "connected again")
	})
}

func TestAnAPIServerThatIsDownIsRarelyChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d fakeDoctor

		r := start(t, &d)
		d.local.failing.Store(true)
		d.remote.failing.Store(true)
		r.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{UID: "a", Stale: true}))
		r.Advance(changeDelay)
		d.remote.runs.Store(0)

		for port := range 10 {
			r.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{UID: "a", Stale: true, StaleReason: strconv.Itoa(port)}))
			r.Advance(outageInterval)
		}

		assert.EqualValues(t, 10, d.remote.runs.Load())

		d.local.failing.Store(false)
		d.remote.failing.Store(false)
		r.Set(k8s.NewNodeStatus(k8s.NodeStatusSpec{UID: "a"}))
		r.Advance(retryInterval)
		assert.Empty(t, warnings(r), "connected again")
	})
}

func TestARunThatFailsIsAWarningAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d fakeDoctor

		d.broken.Store(true)

		r := start(t, &d)
		assert.Equal(t, []string{"the host was not checked: no netlink"}, warnings(r))

		d.broken.Store(false)
		r.Advance(retryInterval)
		assert.Empty(t, warnings(r))
		controllertest.AssertVersions[*host.HostCheck](r, "remote", 1)
	})
}
