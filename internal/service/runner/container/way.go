//go:build linux

// Package container runs the kubelet from an image, through the host's containerd.
package container

import (
	"context"
	"fmt"
	"sync"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/errdefs"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/proc"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

const (
	kubeletID = "kubelet"
	// ownerLabel holds the state directory of the agent that started a container.
	ownerLabel = "keelson.dev/owner"
	// startTimeout keeps a containerd that hangs from holding up the supervisor for good.
	startTimeout = 30 * time.Second
)

// Backend is the runner.Backend for images. It is connected to containerd only during a call.
type Backend struct {
	StateDir string

	restores damper
	// starting keeps Prune from taking a new container for the leftover of the same name.
	starting sync.Mutex
}

func (w *Backend) owner() proc.Owner { return proc.Owner{Runner: "container", StateDir: w.StateDir} }

// Prepare implements runner.Runner. If the image has to be pulled again, that goes on in the background.
func (w *Backend) Prepare(ctx context.Context, l *launch.Launch) error {
	return w.restores.do(l.Digest, func() error {
		ctx, d, err := w.open(ctx, l.RuntimeEndpoint())
		if err != nil {
			return err
		}

		defer d.close()

		if _, err := prepareMounts(l, d.Info); err != nil {
			return err
		}

		return d.ensure(ctx, l.Spec.PinnedImage, l.Spec.Image, func(string) {})
	})
}

// Start implements runner.Runner.
func (w *Backend) Start(ctx context.Context, l *launch.Launch) (runner.Kubelet, error) {
	w.starting.Lock()
	defer w.starting.Unlock()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	ctx, d, err := w.open(ctx, l.RuntimeEndpoint())
	if err != nil {
		return nil, err
	}

	defer d.close()

	if err := w.vacate(ctx, d); err != nil {
		return nil, err
	}

	process, err := w.start(ctx, d, l)
	if err != nil {
		_, _ = d.remove(ctx, kubeletID) // or else the next start does

		return nil, fmt.Errorf("start the kubelet's container: %w", err)
	}

	return &run{process, l.RuntimeEndpoint()}, nil
}

// vacate removes what an earlier run left when containerd or the agent was not there to see it end.
func (w *Backend) vacate(ctx context.Context, d *daemon) error {
	old, err := d.ContainerService().Get(ctx, kubeletID)
	if errdefs.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("look for an earlier kubelet's container: %w", err)
	}

	if owner := old.Labels[ownerLabel]; owner != w.StateDir && d.runs(ctx, kubeletID) {
		return reconcile.Waiting("the kubelet of another agent, with the state directory %q, to end; stop it there", owner)
	}

	if _, err := d.remove(ctx, kubeletID); err != nil {
		return fmt.Errorf("remove an earlier kubelet's container: %w", err)
	}

	return nil
}

func (w *Backend) start(ctx context.Context, d *daemon, l *launch.Launch) (*proc.Process, error) {
	mounts, err := prepareMounts(l, d.Info)
	if err != nil {
		return nil, err
	}

	if err := d.markUsed(ctx, l.Spec.PinnedImage); err != nil {
		return nil, err
	}

	output, err := appendTo(kubeletlog.In(w.StateDir))
	if err != nil {
		return nil, err
	}

	started := time.Now().Truncate(time.Millisecond)

	task, err := d.create(ctx, blueprint{
		id: kubeletID, image: l.Spec.PinnedImage, args: l.Spec.Args, output: output,
		labels: map[string]string{ownerLabel: w.StateDir},
		spec:   asNode(mounts, w.owner().Environment(l.Digest, started)),
	})
	if err != nil {
		return nil, err
	}

	if err := linkHostFiles(fmt.Sprintf("/proc/%d/root", task.Pid()), mounts); err != nil {
		return nil, err
	}

	return release(ctx, task, runner.Info{PID: int(task.Pid()), Digest: l.Digest, Started: started})
}

// release lets a task go. Until then its process only waits, so the pid cannot yet be another's.
func release(ctx context.Context, task containerd.Task, info runner.Info) (*proc.Process, error) {
	process, err := proc.Open(info)
	if err != nil {
		return nil, err
	}

	if err := task.Start(ctx); err != nil {
		// Waiting is the one way to let go of a process.
		ended, end := context.WithCancel(ctx)
		end()

		_, _ = process.Wait(ended)

		return nil, err
	}

	return process, nil
}

// Reattach implements runner.Runner. It does not need containerd.
func (w *Backend) Reattach(context.Context) (runner.Kubelet, error) {
	found, err := w.owner().Find()
	if found == nil {
		return nil, err
	}

	return &run{found, w.lastEndpoint()}, nil
}
