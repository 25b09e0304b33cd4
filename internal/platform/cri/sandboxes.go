package cri

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// Sandbox is one instance of a pod.
type Sandbox struct {
	// Pod is <namespace>/<name>.
	Pod     string
	Ready   bool
	Created time.Time
	// Containers has the newest container of each name.
	Containers map[string]Container
}

// Container is one run of a pod's container.
type Container struct {
	Running, Exited bool
	Restarts        uint32
	Created         time.Time
}

// Sandboxes returns the newest sandbox of each pod, by the pod's <namespace>/<name>.
func Sandboxes(ctx context.Context, endpoint string) (map[string]Sandbox, error) {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	newest := map[string]Sandbox{}

	return newest, withSandboxes(ctx, endpoint, func(client runtimeapi.RuntimeServiceClient, sandboxes []*runtimeapi.PodSandbox) error {
		listed, err := client.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
		if err != nil {
			return noAnswer(ctx, endpoint, err)
		}

		byID := map[string]Sandbox{}

		for _, from := range sandboxes {
			s := Sandbox{podName(from), from.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY, time.Unix(0, from.GetCreatedAt()), map[string]Container{}}
			if byID[from.GetId()] = s; s.Created.After(newest[s.Pod].Created) {
				newest[s.Pod] = s
			}
		}

		for _, from := range listed.GetContainers() {
			name, state := from.GetMetadata().GetName(), from.GetState()
			c := Container{
				state == runtimeapi.ContainerState_CONTAINER_RUNNING, state == runtimeapi.ContainerState_CONTAINER_EXITED,
				from.GetMetadata().GetAttempt(), time.Unix(0, from.GetCreatedAt()),
			}

			if s, found := byID[from.GetPodSandboxId()]; found && c.Created.After(s.Containers[name].Created) {
				s.Containers[name] = c
			}
		}

		return nil
	})
}

// RemovePod removes the sandboxes of the pod <namespace>/<name>, with their containers.
func RemovePod(ctx context.Context, endpoint, pod string) error {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	return withSandboxes(ctx, endpoint, func(client runtimeapi.RuntimeServiceClient, sandboxes []*runtimeapi.PodSandbox) (errs error) {
		for _, sandbox := range sandboxes {
			if podName(sandbox) == pod {
				errs = errors.Join(errs, remove(ctx, client, sandbox))
			}
		}

		return errs
	})
}

// TrySandbox starts a sandbox for the pod <namespace>/<name> without the kubelet, and removes it again.
// It returns the image that the sandbox ran, if the runtime reports that.
func TrySandbox(ctx context.Context, endpoint, pod string, runtime Info, hostNetwork bool) (image string, _ error) {
	namespace, name, _ := strings.Cut(pod, "/")
	config := &runtimeapi.PodSandboxConfig{
		Metadata: &runtimeapi.PodSandboxMetadata{Namespace: namespace, Name: name, Uid: name},
		Linux:    &runtimeapi.LinuxPodSandboxConfig{SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{NamespaceOptions: &runtimeapi.NamespaceOption{}}},
	}

	if hostNetwork {
		config.Linux.SecurityContext.NamespaceOptions.Network = runtimeapi.NamespaceMode_NODE
	}

	// With this driver, the parent must be a slice.
	if runtime.CgroupDriver == "systemd" {
		config.Linux.CgroupParent = "system.slice"
	}

	conn, err := Dial(endpoint)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()

	client := runtimeapi.NewRuntimeServiceClient(conn)

	started, err := client.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: config})
	if err != nil {
		return "", errors.New(status.Convert(err).Message())
	}

	image = imageOf(ctx, client, started.GetPodSandboxId())

	return image, remove(ctx, client, &runtimeapi.PodSandbox{Id: started.GetPodSandboxId(), Metadata: config.GetMetadata()})
}
