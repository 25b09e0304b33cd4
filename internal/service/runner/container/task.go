//go:build linux

package container

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/api/types/task"
	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
)

const (
	// usualEntrypoint stands in where an image names none.
	usualEntrypoint = "/usr/local/bin/kubelet"
	removeTimeout   = 5 * time.Second
)

// blueprint describes a container that runs an image's entrypoint.
type blueprint struct {
	id, image string
	args      []string
	labels    map[string]string
	spec      oci.SpecOpts
	output    cio.Creator
}

// create makes a container, and its task up to the point of starting. Even if it fails, call remove.
func (d *daemon) create(ctx context.Context, b blueprint) (containerd.Task, error) {
	image, err := d.GetImage(ctx, b.image)
	if err != nil {
		return nil, err
	}

	about, err := image.Spec(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the config of %s: %w", b.image, err)
	}

	entrypoint := about.Config.Entrypoint
	if len(entrypoint) == 0 {
		entrypoint = []string{usualEntrypoint}
	}

	container, err := d.NewContainer(ctx, b.id,
		containerd.WithImageName(b.image),
		containerd.WithContainerLabels(b.labels),
		containerd.WithRuntime(defaults.DefaultRuntime, d.runtimeOptions()),
		containerd.WithSnapshotter(d.Snapshotter),
		// A snapshot that a crash left is collected only later, and must not be in the way.
		containerd.WithNewSnapshot(b.id+"-"+rand.Text(), image),
		containerd.WithNewSpec(
			oci.WithProcessArgs(slices.Concat(entrypoint, b.args)...),
			oci.WithDefaultPathEnv,
			oci.WithEnv(about.Config.Env),
			oci.WithCgroup(cgroupOf(b.id, d.CgroupDriver)),
			b.spec,
		),
	)
	if err != nil {
		return nil, err
	}

	return container.NewTask(ctx, b.output)
}

// runtimeOptions follows the pods' runtime only if it is like runc: no kubelet works in a virtual machine.
func (d *daemon) runtimeOptions() *options.Options {
	chosen := &options.Options{SystemdCgroup: d.CgroupDriver == "systemd"}
	if d.RuntimeType == defaults.DefaultRuntime {
		chosen.BinaryName = d.RuntimeBinary
	}

	return chosen
}

// cgroupOf keeps a container out of the pods' cgroups, and out of those of the agent and containerd.
func cgroupOf(id, driver string) string {
	if driver == "systemd" {
		return "system.slice:keelson:" + id
	}

	return "/keelson/" + id
}

// runs errs on the side of true.
func (d *daemon) runs(ctx context.Context, id string) bool {
	answer, err := d.TaskService().Get(ctx, &tasks.GetRequest{ContainerID: id})
	if err != nil {
		return !errdefs.IsNotFound(errgrpc.ToNative(err))
	}

	return answer.GetProcess().GetStatus() != task.Status_STOPPED
}

// remove ends and deletes a container with its task and snapshot, even after ctx has ended.
// The status is nil if it is not known.
func (d *daemon) remove(ctx context.Context, id string) (*containerd.ExitStatus, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()

	container, err := d.LoadContainer(ctx, id)
	if err != nil {
		return nil, unlessGone(err)
	}

	status, err := removeTask(ctx, container)
	if errdefs.IsNotFound(err) {
		// A deletion that was cut short leaves a task that its shim has forgotten and containerd has
		// not. Nothing shows it, and it holds the name until it is deleted once more.
		_, err = d.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
		err = errgrpc.ToNative(err)
	}

	if unlessGone(err) != nil {
		return status, err
	}

	return status, unlessGone(container.Delete(ctx, containerd.WithSnapshotCleanup))
}

func removeTask(ctx context.Context, container containerd.Container) (*containerd.ExitStatus, error) {
	task, err := container.Task(ctx, nil)
	if err != nil {
		return nil, err
	}

	exited, err := task.Wait(ctx)
	if err != nil {
		return nil, err
	}

	killed := task.Kill(ctx, syscall.SIGKILL) // fails for one that has ended

	status := <-exited
	if err := status.Error(); err != nil {
		return nil, errors.Join(err, unlessGone(killed))
	}

	_, err = task.Delete(ctx)

	return &status, err
}

func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}

	return err
}
