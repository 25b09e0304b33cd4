// Package runner defines how a kubelet is fetched and run. There are two backends: process runs a
// binary as a plain process, and container runs an image in containerd.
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

// Runner starts kubelets, which outlive the agent and write directly to the log file.
// An error from reconcile.Waiting, here and in Pinner, names a prerequisite that may still be met.
type Runner interface {
	// Prepare does the work that is possible while the old kubelet still runs, so that Start is quick and unlikely to fail.
	Prepare(context.Context, *launch.Launch) error
	// Start is called only while no kubelet runs.
	Start(context.Context, *launch.Launch) (Kubelet, error)
	// Reattach returns the kubelet that an earlier agent on this state directory left running, or nil.
	Reattach(context.Context) (Kubelet, error)
	// Warnings returns what an operator should know about a running kubelet, and about those before it.
	Warnings(Info) []string
}

// Kubelet is one kubelet process.
type Kubelet interface {
	Info() Info
	// Signal never reaches another process that has reused the PID.
	Signal(syscall.Signal) error
	// Wait returns once the kubelet has exited and has been cleaned up. If ctx ends first, it returns
	// that error and leaves the kubelet running, and only then may it be called again.
	Wait(context.Context) (Exit, error)
}

// Info identifies a kubelet process.
type Info struct {
	PID int
	// Digest is that of its Launch.
	Digest  string
	Started time.Time
}

// Exit is how a kubelet exited.
type Exit struct {
	// Code is -1 if a signal ended it, or if it is not known.
	Code int
	// Signal is 0 if none is known.
	Signal syscall.Signal
}

// Pinner stores kubelet binaries or images, so that a revision always runs the same one.
type Pinner interface {
	// Pin fetches the kubelet that the config names and reads its version, and reports the progress of slow steps.
	// If that is still the source of current, it returns current, restored if it is missing or damaged.
	Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error)
	// Superseded reports whether the pin's source now holds another kubelet. A binary with no source is compared with the one on PATH.
	Superseded(context.Context, config.Pin) bool
	// Vet validates a spec with the pinned kubelet, with no side effects.
	Vet(context.Context, kubelet.Inputs, k8s.KubeletSpecSpec) (kubelet.Findings, error)
	// Prune removes all pinned kubelets except these.
	Prune(ctx context.Context, keep []config.Pin) error
}

// Backend is one way to get and run a kubelet.
type Backend interface {
	Runner
	Pinner
}

// Dispatcher is the Backend that passes each call to the process or the container backend.
type Dispatcher struct{ Process, Container Backend }

func (d Dispatcher) backend(image bool) Backend {
	if image {
		return d.Container
	}

	return d.Process
}

// Prepare implements Runner.
func (d Dispatcher) Prepare(ctx context.Context, l *launch.Launch) error {
	return d.backend(l.Spec.PinnedImage != "").Prepare(ctx, l)
}

// Start implements Runner.
func (d Dispatcher) Start(ctx context.Context, l *launch.Launch) (Kubelet, error) {
	return d.backend(l.Spec.PinnedImage != "").Start(ctx, l)
}

// Reattach implements Runner.
func (d Dispatcher) Reattach(ctx context.Context) (Kubelet, error) {
	if found, err := d.Process.Reattach(ctx); found != nil || err != nil {
		return found, err
	}

	return d.Container.Reattach(ctx)
}

// Warnings implements Runner.
func (d Dispatcher) Warnings(kubelet Info) []string {
	return append(d.Process.Warnings(kubelet), d.Container.Warnings(kubelet)...)
}

// Pin implements Pinner.
func (d Dispatcher) Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error) {
	return d.backend(plan.RunsImage(c)).Pin(ctx, c, current, progress)
}

// Superseded implements Pinner.
func (d Dispatcher) Superseded(ctx context.Context, pin config.Pin) bool {
	return d.backend(pin.Image != "").Superseded(ctx, pin)
}

// Vet implements Pinner.
func (d Dispatcher) Vet(ctx context.Context, in kubelet.Inputs, spec k8s.KubeletSpecSpec) (kubelet.Findings, error) {
	return d.backend(spec.PinnedImage != "").Vet(ctx, in, spec)
}

// Prune implements Pinner.
func (d Dispatcher) Prune(ctx context.Context, keep []config.Pin) error {
	return errors.Join(d.Process.Prune(ctx, keep), d.Container.Prune(ctx, keep))
}
