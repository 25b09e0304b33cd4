package cri

import (
	"context"
	"fmt"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Pod is a pod whose sandbox is up.
type Pod struct {
	// Name is <namespace>/<name>.
	Name   string
	Static bool
}

// Pods lists those that the runtime at a unix:// endpoint runs.
func Pods(ctx context.Context, endpoint string) ([]Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	conn, err := dial(endpoint)
	if err != nil {
		return nil, err
	}

	defer func() { _ = conn.Close() }()

	answer, err := runtimeapi.NewRuntimeServiceClient(conn).ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{
		Filter: &runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}},
	})
	if err != nil {
		return nil, fmt.Errorf("%s does not answer", endpoint)
	}

	var pods []Pod

	for _, sandbox := range answer.GetItems() {
		pods = append(pods, Pod{
			Name:   sandbox.GetMetadata().GetNamespace() + "/" + sandbox.GetMetadata().GetName(),
			Static: sandbox.GetAnnotations()["kubernetes.io/config.source"] != "api",
		})
	}

	return pods, nil
}
