package client_test

import (
	"context"
	"fmt"

	"github.com/cosi-project/runtime/pkg/safe"

	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/k8s"
)

// This needs a node, and root.
func Example() {
	ctx := context.Background()

	agent, err := client.New()
	if err != nil {
		panic(err)
	}

	defer func() { _ = agent.Close() }()

	status, err := agent.Status(ctx)
	if err != nil {
		panic(err)
	}

	spec, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, agent.State(), k8s.KubeletSpecID)
	if err != nil {
		panic(err)
	}

	fmt.Println(status.GetHealthy(), spec.TypedSpec().Args)
}
