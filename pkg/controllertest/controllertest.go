// Package controllertest tests COSI controllers, Keelson's or your own, on the real runtime.
//
// Call Start or StartPipeline inside [testing/synctest.Test]. There the kit knows when every
// controller has gone idle, so a test can assert that something did not happen, count an output's
// versions, and let an hour pass in no time. Each call that changes something returns when all
// controllers are idle. A controller that crashes fails the test, and so does an output that the API could not serve.
package controllertest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/keelson-project/keelson/internal/engine"
)

// Controller is a [controller.Controller] or a [controller.QController].
type Controller interface{ Name() string }

// Runtime is a running set of controllers. It stops when the test ends.
type Runtime struct {
	tb       testing.TB
	recorder *recorder
	state    state.State
	errors   *observer.ObservedLogs
	mayCrash map[string]bool
}

// Start runs controllers on an empty state.
func Start(tb testing.TB, controllers ...Controller) *Runtime {
	tb.Helper()

	core, errors := observer.New(zap.ErrorLevel)
	recorder := &recorder{CoreState: engine.NewState(), versions: map[string]int{}}
	r := &Runtime{tb: tb, recorder: recorder, state: state.WrapCore(recorder), errors: errors, mayCrash: map[string]bool{}}

	var (
		plain  []controller.Controller
		queues []controller.QController
	)

	for _, c := range controllers {
		switch c := c.(type) {
		case controller.Controller:
			plain = append(plain, c)
		case controller.QController:
			queues = append(queues, c)
		default:
			tb.Fatalf("%T is neither a controller.Controller nor a controller.QController", c)
		}
	}

	cosiRuntime, err := engine.NewRuntime(r.state, zap.New(core), plain, queues)
	r.must(err)

	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))

	var running sync.WaitGroup

	running.Go(func() {
		if err := cosiRuntime.Run(ctx); err != nil {
			tb.Errorf("the runtime stopped: %v", err)
		}
	})
	tb.Cleanup(func() {
		r.Settle()
		cancel()
		running.Wait()
	})
	r.Settle()

	return r
}

func (r *Runtime) must(err error) {
	r.tb.Helper()

	if err != nil {
		r.tb.Fatal(err)
	}
}

// State gives direct access, for operations that the kit does not cover. Call Settle after writing to it.
func (r *Runtime) State() state.State { return r.state }

// Settle waits until every controller is idle. No time passes: for timers, use Advance.
func (r *Runtime) Settle() {
	r.tb.Helper()
	synctest.Wait()

	for _, entry := range r.errors.TakeAll() {
		fields := entry.ContextMap()

		// The second is how COSI logs a queue controller's error.
		if name := fmt.Sprint(fields["controller"]); (entry.Message == engine.Failed || entry.Message == "reconcile failed") && !r.mayCrash[name] {
			r.tb.Errorf("%s crashed: %v", name, fields["error"])
		}
	}

	for _, err := range r.recorder.takeErrors() {
		r.tb.Error(err)
	}
}

// Advance moves the test's clock forward.
func (r *Runtime) Advance(d time.Duration) {
	r.tb.Helper()
	time.Sleep(d)
	r.Settle()
}

// AllowCrash lets the named controller fail from now on without failing the test.
func (r *Runtime) AllowCrash(name string) { r.mayCrash[name] = true }

// Set creates resources, or replaces their spec, labels and annotations.
func (r *Runtime) Set(resources ...resource.Resource) {
	r.tb.Helper()

	for _, given := range resources {
		r.must(r.set(given.DeepCopy()))
	}

	r.Settle()
}

func (r *Runtime) set(given resource.Resource) error {
	for ctx := r.tb.Context(); ; {
		current, err := r.state.Get(ctx, given.Metadata())
		if state.IsNotFoundError(err) {
			return r.state.Create(ctx, given, state.WithCreateOwner(given.Metadata().Owner()))
		} else if err != nil {
			return err
		}

		metadata := *current.Metadata()
		*metadata.Labels(), *metadata.Annotations() = *given.Metadata().Labels(), *given.Metadata().Annotations()
		*given.Metadata() = metadata

		// A controller may have added a finalizer meanwhile.
		if err := r.state.Update(ctx, given, state.WithUpdateOwner(metadata.Owner())); !state.IsConflictError(err) {
			return err
		}
	}
}

// Remove tears resources down and destroys them. The test fails if a finalizer is not removed.
func (r *Runtime) Remove(resources ...resource.Resource) {
	r.tb.Helper()

	for _, given := range resources {
		current, err := r.state.Get(r.tb.Context(), given.Metadata())
		r.must(err)

		owner := current.Metadata().Owner()
		_, err = r.state.Teardown(r.tb.Context(), given.Metadata(), state.WithTeardownOwner(owner))
		r.must(err)
		r.Settle()
		r.must(r.state.Destroy(r.tb.Context(), given.Metadata(), state.WithDestroyOwner(owner)))
	}

	r.Settle()
}
