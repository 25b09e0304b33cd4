// Package runner says what it takes to run a kubelet. There are two ways: as a plain process, from
// a binary, and in a container, from an image.
package runner

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Runner starts kubelets, which outlive the agent and write straight to the log file.
// An error from reconcile.Waiting, here and in Pinner, names a prerequisite that may yet arrive.
type Runner interface {
	// Prepare does what can be done while the old kubelet still runs, so that Start is quick and sure.
	Prepare(context.Context, *launch.Launch) error
	// Start is called only while no kubelet runs.
	Start(context.Context, *launch.Launch) (Kubelet, error)
	// Reattach returns the kubelet that an earlier agent on this state directory left running, or nil.
	Reattach(context.Context) (Kubelet, error)
}

// Kubelet is one run of the kubelet.
type Kubelet interface {
	Info() Info
	// Signal never reaches another process that has taken over the pid.
	Signal(syscall.Signal) error
	// Wait returns once the kubelet has ended and been cleaned up after. It is called once.
	// If ctx ends first, it returns that error and leaves the kubelet running.
	Wait(context.Context) (Exit, error)
}

// Info tells one run from another.
type Info struct {
	PID int
	// Digest is that of its Launch.
	Digest  string
	Started time.Time
}

// Exit is how a run ended.
type Exit struct {
	// Code is -1 if a signal ended it, or if it is not known.
	Code int
	// Signal is 0 if none is known.
	Signal syscall.Signal
}

// Pinner keeps kubelets, so that a revision runs the same one for as long as it is kept.
type Pinner interface {
	// Pin fetches the kubelet that the config names and reads its version, reporting on slow steps.
	// If that is still the source of current, it returns current, restored if it has gone missing.
	Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error)
	// Superseded reports whether the pin's source now holds another kubelet.
	Superseded(context.Context, config.Pin) bool
	// Vet has the pinned kubelet check a spec, with no side effects.
	Vet(context.Context, kubelet.Inputs, k8s.KubeletSpecSpec) (kubelet.Findings, error)
	// Prune removes all pinned kubelets but these.
	Prune(ctx context.Context, keep []config.Pin) error
}

// Backend is one way to get and run a kubelet.
type Backend interface {
	Runner
	Pinner
}

// Dispatcher is the Backend that sends each call to the one that it is for.
type Dispatcher struct{ Process, Container Backend }

func (e Dispatcher) way(image bool) Backend {
	if image {
		return e.Container
	}

	return e.Process
}

// Prepare implements Runner.
func (e Dispatcher) Prepare(ctx context.Context, l *launch.Launch) error {
	return e.way(l.Spec.PinnedImage != "").Prepare(ctx, l)
}

// Start implements Runner.
func (e Dispatcher) Start(ctx context.Context, l *launch.Launch) (Kubelet, error) {
	return e.way(l.Spec.PinnedImage != "").Start(ctx, l)
}

// Reattach implements Runner.
func (e Dispatcher) Reattach(ctx context.Context) (Kubelet, error) {
	if found, err := e.Process.Reattach(ctx); found != nil || err != nil {
		return found, err
	}

	return e.Container.Reattach(ctx)
}

// Pin implements Pinner.
func (e Dispatcher) Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error) {
	return e.way(plan.RunsImage(c)).Pin(ctx, c, current, progress)
}

// Superseded implements Pinner.
func (e Dispatcher) Superseded(ctx context.Context, pin config.Pin) bool {
	return e.way(pin.Image != "").Superseded(ctx, pin)
}

// Vet implements Pinner.
func (e Dispatcher) Vet(ctx context.Context, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return e.way(spec.PinnedImage != "").Vet(ctx, in, spec)
}

// Prune implements Pinner.
func (e Dispatcher) Prune(ctx context.Context, keep []config.Pin) error {
	return errors.Join(e.Process.Prune(ctx, keep), e.Container.Prune(ctx, keep))
}
