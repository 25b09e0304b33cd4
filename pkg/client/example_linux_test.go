package client_test

import (
	"context"
	"fmt"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Ask the agent on this machine what is wrong. With no option, the client uses DefaultSocket.
func Example() {
	agent, err := client.New(client.WithSocket(socket()))
	if err != nil {
		panic(err)
	}

	defer func() { _ = agent.Close() }()

	node, err := agent.Status(context.Background())
	if err != nil {
		panic(err)
	}

	fmt.Println(node.GetHealthy(), node.GetProblems()[0].GetSource(), node.GetProblems()[0].GetState())
	// Output: false config.ChangeLoop waiting
}

// Resources arrive typed, since their package is imported.
func ExampleClient_State() {
	agent, err := client.New(client.WithSocket(socket()))
	if err != nil {
		panic(err)
	}

	defer func() { _ = agent.Close() }()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	events := make(chan safe.WrappedStateEvent[*runtime.Service])
	if err := safe.StateWatch(ctx, agent.State(), runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{}).Metadata(), events); err != nil {
		panic(err)
	}

	for event := range events {
		if event.Type() == state.Errored {
			panic(event.Error()) // the agent has gone away; watch again
		}

		if service, err := event.Resource(); err == nil {
			fmt.Println("the kubelet is", service.TypedSpec().State)

			break
		}
	}
	// Output: the kubelet is waiting
}

// Reach another machine, with a file from `keelson pki client`.
func ExampleWithNode() {
	config, err := client.LoadConfig(clientConfig())
	if err != nil {
		panic(err)
	}

	agent, err := client.New(client.WithNode(config.Nodes[0], config.TLS))
	if err != nil {
		panic(err)
	}

	defer func() { _ = agent.Close() }()

	me, err := agent.Version(context.Background())
	if err != nil {
		panic(err)
	}

	fmt.Println(me.GetCaller(), "is a", me.GetRole())

	for _, err := range agent.Logs(context.Background(), &keelsonv1.LogsRequest{}) {
		fmt.Println(status.Code(err))
	}
	// Output:
	// alice is a reader
	// PermissionDenied
}
