// Package client talks to a Keelson agent, on its Unix socket or over TCP with mutual TLS.
package client

import (
	"context"
	"errors"
	"io"
	"iter"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/state"
	cosiclient "github.com/cosi-project/runtime/pkg/state/protobuf/client"
	"google.golang.org/grpc"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// Client is safe for concurrent use. Its errors carry gRPC status codes.
type Client struct {
	target target
	conn   *grpc.ClientConn
	node   keelsonv1.NodeServiceClient
}

// New makes a client, which connects on first use: to DefaultSocket, unless an option says otherwise.
func New(options ...Option) (*Client, error) {
	// A MachineConfig holds all layers, as text and again as YAML.
	const largestResponse = 256 << 20

	t := target{network: "unix", address: DefaultSocket}
	for _, option := range options {
		option(&t)
	}

	conn, err := t.connect(grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestResponse)))
	if err != nil {
		return nil, err
	}

	return &Client{target: t, conn: conn, node: keelsonv1.NewNodeServiceClient(conn)}, nil
}

// Close ends the connection, and all watches on it.
func (c *Client) Close() error { return c.conn.Close() }

// State returns the node's resources, read-only. Import a resource's package to get its Go type.
// A watch ends with an Errored event when the agent stops.
func (c *Client) State() state.State {
	return state.WrapCore(cosiclient.NewAdapter(cosiapi.NewStateClient(c.conn), cosiclient.WithDisableWatchRetry()))
}

// Version returns the agent's version, and this client's name and role.
func (c *Client) Version(ctx context.Context) (*keelsonv1.VersionResponse, error) {
	return c.node.Version(ctx, &keelsonv1.VersionRequest{})
}

// Graph lists the controllers, with the types that each reads and writes.
func (c *Client) Graph(ctx context.Context) (*keelsonv1.GraphResponse, error) {
	return c.node.Graph(ctx, &keelsonv1.GraphRequest{})
}

// Status returns the node's health, and the causes of any problems.
func (c *Client) Status(ctx context.Context) (*keelsonv1.StatusResponse, error) {
	return c.node.Status(ctx, &keelsonv1.StatusRequest{})
}

// Explain says where a kubelet setting comes from.
func (c *Client) Explain(ctx context.Context, request *keelsonv1.ExplainRequest) (*keelsonv1.ExplainResponse, error) {
	return c.node.Explain(ctx, request)
}

// Logs yields the kubelet's output. An error is the last item.
func (c *Client) Logs(ctx context.Context, request *keelsonv1.LogsRequest) iter.Seq2[*keelsonv1.LogsResponse, error] {
	return receive(ctx, request, c.node.Logs)
}

// ControlService starts, stops or restarts the kubelet, and returns once that has happened.
func (c *Client) ControlService(ctx context.Context, action keelsonv1.ServiceAction) (*keelsonv1.ControlServiceResponse, error) {
	return c.node.ControlService(ctx, &keelsonv1.ControlServiceRequest{Action: action})
}

// Pause makes the agent refuse changes, and stop repairing the kubelet and its files.
func (c *Client) Pause(ctx context.Context) error {
	_, err := c.node.Pause(ctx, &keelsonv1.PauseRequest{})

	return err
}

// Resume ends a pause.
func (c *Client) Resume(ctx context.Context) error {
	_, err := c.node.Resume(ctx, &keelsonv1.ResumeRequest{})

	return err
}

func receive[Request, Response any](
	ctx context.Context, request *Request, open func(context.Context, *Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Response], error),
) iter.Seq2[*Response, error] {
	return func(yield func(*Response, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		stream, err := open(ctx, request)

		for err == nil {
			var response *Response
			if response, err = stream.Recv(); err == nil && !yield(response, nil) {
				return
			}
		}

		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}
