package cri

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// RemovePods kills and removes every pod of the runtime at a unix:// endpoint. Those in the host's
// network go last, since the CNI plugin's own may be needed to take the others off theirs.
func RemovePods(ctx context.Context, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()

	conn, err := dial(endpoint)
	if err != nil {
		return err
	}

	defer func() { _ = conn.Close() }()

	client := runtimeapi.NewRuntimeServiceClient(conn)

	answer, err := client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return fmt.Errorf("%s does not answer", endpoint)
	}

	var first, last []*runtimeapi.PodSandbox

	for _, pod := range answer.GetItems() {
		details, _ := client.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: pod.GetId()})
		if details.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE {
			last = append(last, pod)
		} else {
			first = append(first, pod)
		}
	}

	var errs error

	for _, pod := range append(first, last...) {
		_, err := client.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: pod.GetId()})
		if err == nil {
			_, err = client.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: pod.GetId()})
		}

		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s/%s: %s", pod.GetMetadata().GetNamespace(), pod.GetMetadata().GetName(), status.Convert(err).Message()))
		}
	}

	return errs
}
