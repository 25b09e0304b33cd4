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
	// defaultEntrypoint is for an image that has none.
	defaultEntrypoint = "/usr/local/bin/kubelet"
	removeTimeout     = 5 * time.Second
)

// containerConfig describes a container that runs an image's entrypoint.
type containerConfig struct {
	id, image string
	args      []string
	labels    map[string]string
	spec      oci.SpecOpts
	output    cio.Creator
}

// create makes a container and its task, but does not start the task. Call remove even if it fails.
func (c *client) create(ctx context.Context, cfg containerConfig) (containerd.Task, error) {
	image, err := c.GetImage(ctx, cfg.image)
	if err != nil {
		return nil, err
	}

	imageSpec, err := image.Spec(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the config of %s: %w", cfg.image, err)
	}

	entrypoint := imageSpec.Config.Entrypoint
	if len(entrypoint) == 0 {
		entrypoint = []string{defaultEntrypoint}
	}

	container, err := c.NewContainer(ctx, cfg.id,
		containerd.WithImageName(cfg.image),
		containerd.WithContainerLabels(cfg.labels),
		containerd.WithRuntime(defaults.DefaultRuntime, c.runtimeOptions()),
		containerd.WithSnapshotter(c.Snapshotter),
		// The name is unique, because a snapshot left by a crash is garbage-collected only later.
		containerd.WithNewSnapshot(cfg.id+"-"+rand.Text(), image),
		containerd.WithNewSpec(
			oci.WithProcessArgs(slices.Concat(entrypoint, cfg.args)...),
			oci.WithDefaultPathEnv,
			oci.WithEnv(imageSpec.Config.Env),
			oci.WithCgroup(cgroupOf(cfg.id, c.CgroupDriver)),
			cfg.spec,
		),
	)
	if err != nil {
		return nil, err
	}

	return container.NewTask(ctx, cfg.output)
}

// runtimeOptions uses the pods' OCI runtime only if it has the runc shim: a kubelet cannot work in a virtual machine.
func (c *client) runtimeOptions() *options.Options {
	chosen := &options.Options{SystemdCgroup: c.CgroupDriver == "systemd"}
	if c.RuntimeType == defaults.DefaultRuntime {
		chosen.BinaryName = c.RuntimeBinary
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

// isRunning returns true if the state is unknown.
func (c *client) isRunning(ctx context.Context, id string) bool {
	response, err := c.TaskService().Get(ctx, &tasks.GetRequest{ContainerID: id})
	if err != nil {
		return !errdefs.IsNotFound(errgrpc.ToNative(err))
	}

	return response.GetProcess().GetStatus() != task.Status_STOPPED
}

// remove kills and deletes a container with its task and snapshot, even after ctx has ended.
// The status is nil if it is not known.
func (c *client) remove(ctx context.Context, id string) (*containerd.ExitStatus, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()

	container, err := c.LoadContainer(ctx, id)
	if err != nil {
		return nil, ignoreNotFound(err)
	}

	status, err := removeTask(ctx, container)
	if errdefs.IsNotFound(err) {
		// An interrupted deletion leaves a task that containerd still has but its shim does not.
		// It is not listed anywhere, and keeps the name in use until it is deleted again.
		_, err = c.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
		err = errgrpc.ToNative(err)
	}

	if ignoreNotFound(err) != nil {
		return status, err
	}

	return status, ignoreNotFound(container.Delete(ctx, containerd.WithSnapshotCleanup))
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

	killed := task.Kill(ctx, syscall.SIGKILL) // fails if it has already exited

	status := <-exited
	if err := status.Error(); err != nil {
		return nil, errors.Join(err, ignoreNotFound(killed))
	}

	_, err = task.Delete(ctx)

	return &status, err
}

func ignoreNotFound(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}

	return err
}
