package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// Pod is a pod that has a sandbox.
type Pod struct {
	// Name is <namespace>/<name>.
	Name   string
	Static bool
}

// Pods lists a runtime's pods. It includes stopped sandboxes, because after a reboot all of them are stopped.
func Pods(ctx context.Context, endpoint string) ([]Pod, error) {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	var pods []Pod

	err := withSandboxes(ctx, endpoint, func(_ runtimeapi.RuntimeServiceClient, sandboxes []*runtimeapi.PodSandbox) error {
		for _, sandbox := range sandboxes {
			pods = append(pods, Pod{Name: podName(sandbox), Static: sandbox.GetAnnotations()["kubernetes.io/config.source"] != "api"})
		}

		return nil
	})

	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })

	return slices.Compact(pods), err
}

// RemovePods stops and removes all of a runtime's pods. Host-network pods are removed last,
// because the CNI plugin's pod may be needed to tear down the networks of the others.
func RemovePods(ctx context.Context, endpoint string) error {
	ctx, cancel := clock.WithTimeout(ctx, 5*time.Minute)
	defer cancel()

	return withSandboxes(ctx, endpoint, func(client runtimeapi.RuntimeServiceClient, sandboxes []*runtimeapi.PodSandbox) (errs error) {
		var hostNetwork []*runtimeapi.PodSandbox

		for _, sandbox := range sandboxes {
			details, _ := client.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.GetId()})
			if details.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE {
				hostNetwork = append(hostNetwork, sandbox)
			} else {
				errs = errors.Join(errs, remove(ctx, client, sandbox))
			}
		}

		for _, sandbox := range hostNetwork {
			errs = errors.Join(errs, remove(ctx, client, sandbox))
		}

		return errs
	})
}

func remove(ctx context.Context, client runtimeapi.RuntimeServiceClient, sandbox *runtimeapi.PodSandbox) error {
	_, err := client.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: sandbox.GetId()})
	if err == nil {
		_, err = client.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: sandbox.GetId()})
	}

	if err != nil {
		return fmt.Errorf("%s: %s", podName(sandbox), status.Convert(err).Message())
	}

	return nil
}

// withSandboxes lists the sandboxes, and calls use while the connection is open.
func withSandboxes(ctx context.Context, endpoint string, use func(runtimeapi.RuntimeServiceClient, []*runtimeapi.PodSandbox) error) error {
	conn, err := Dial(endpoint)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	client := runtimeapi.NewRuntimeServiceClient(conn)

	response, err := client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return noAnswer(ctx, endpoint, err)
	}

	return use(client, response.GetItems())
}

func podName(sandbox *runtimeapi.PodSandbox) string {
	return sandbox.GetMetadata().GetNamespace() + "/" + sandbox.GetMetadata().GetName()
}
