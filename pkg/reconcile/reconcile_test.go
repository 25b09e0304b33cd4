package reconcile_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/engine"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const name = "test.Controller"

func start(t *testing.T, step func(context.Context, *reconcile.Step) error) *kit.Runtime {
	return kit.Start(t, &reconcile.Controller{
		ID:   name,
		In:   []controller.Input{reconcile.Input[*host.Hostname](), reconcile.Input[*k8s.NodeIP]()},
		Out:  []controller.Output{reconcile.Output[*k8s.Nodename]()},
		Step: step,
	})
}

func atRevision(revision uint64, r resource.Resource) resource.Resource {
	engine.Stamp(r, revision)

	return r
}

func TestErrorsKeepTheirCause(t *testing.T) {
	assert.ErrorIs(t, reconcile.Invalid(fs.ErrNotExist), fs.ErrNotExist)
	assert.ErrorIs(t, reconcile.Waiting("a file: %w", fs.ErrNotExist), fs.ErrNotExist)
	assert.ErrorIs(t, reconcile.WaitingOn(k8s.NodeIPType, "a file: %w", fs.ErrNotExist), fs.ErrNotExist)
}

func TestTheResultOfAStepBecomesTheStatus(t *testing.T) {
	for result, want := range map[error]runtime.ControllerStatusSpec{
		nil:                                 {State: runtime.ControllerReady},
		reconcile.Waiting("%d disks", 2):    {State: runtime.ControllerWaiting, Message: "waiting for 2 disks"},
		reconcile.WaitingOn("T", "an IP"):   {State: runtime.ControllerWaiting, Message: "waiting for an IP", Input: "T"},
		reconcile.Invalid(errors.New("no")): {State: runtime.ControllerInvalid, Message: "no"},

		reconcile.Waiting("%w", reason.With(reason.PortInUse, errors.New("a port"))): {
			State: runtime.ControllerWaiting, Message: "waiting for a port", Reason: "PortInUse",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, func(context.Context, *reconcile.Step) error { return result })
			kit.AssertSpec(r, runtime.NewControllerStatus(name, want))
		})
	}
}

func TestOnlyAFailureIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error, 4)
		results <- reconcile.Waiting("a disk")

		r := start(t, func(context.Context, *reconcile.Step) error { return <-results })
		r.AllowCrash(name)

		results <- errors.New("broken")

		r.Advance(time.Hour)
		kit.AssertStatus(r, name, runtime.ControllerWaiting, "a disk")

		r.Set(host.NewHostname(host.HostnameSpec{}))
		kit.AssertStatus(r, name, runtime.ControllerFailed, "broken")

		close(results)
		r.Advance(time.Second)
		kit.AssertStatus(r, name, runtime.ControllerReady, "")
	})
}

func TestAStepWaitsUntilItsInputsHaveOneRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, func(ctx context.Context, step *reconcile.Step) error {
			hostname, err := reconcile.Get[*host.Hostname](ctx, step, host.HostnameID)
			if err != nil {
				return err
			}

			if _, err := reconcile.Get[*k8s.NodeIP](ctx, step, k8s.NodeIPID); err != nil {
				return err
			}

			return reconcile.Put(ctx, step, k8s.NewNodename(k8s.NodenameSpec{Nodename: hostname.TypedSpec().Hostname}))
		})

		r.Set(atRevision(1, host.NewHostname(host.HostnameSpec{Hostname: "a"})), atRevision(1, k8s.NewNodeIP(k8s.NodeIPSpec{})))
		r.Set(atRevision(2, host.NewHostname(host.HostnameSpec{Hostname: "b"})))
		kit.AssertStatus(r, name, runtime.ControllerWaiting, "revision 1")
		kit.AssertSpec(r, k8s.NewNodename(k8s.NodenameSpec{Nodename: "a"}))

		r.Set(atRevision(2, k8s.NewNodeIP(k8s.NodeIPSpec{})))
		kit.AssertSpec(r, k8s.NewNodename(k8s.NodenameSpec{Nodename: "b"}))
		kit.AssertVersions[*k8s.Nodename](r, k8s.NodenameID, 2)
		assert.EqualValues(t, 2, engine.RevisionOf(kit.Get[*k8s.Nodename](r, k8s.NodenameID)))
	})
}
