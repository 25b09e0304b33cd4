package cri

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Pod is a pod that has a sandbox.
type Pod struct {
	// Name is <namespace>/<name>.
	Name   string
	Static bool
}

// Pods lists those of the runtime at a unix:// endpoint. Sandboxes that are down count too: after a boot, all are.
func Pods(ctx context.Context, endpoint string) ([]Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	conn, err := dial(endpoint)
	if err != nil {
		return nil, err
	}

	defer func() { _ = conn.Close() }()

	answer, err := runtimeapi.NewRuntimeServiceClient(conn).ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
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

	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Compare(a.Name, b.Name) })

	return slices.Compact(pods), nil
}
