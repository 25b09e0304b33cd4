// Package client talks to a Keelson agent.
package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"net"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/state"
	cosiclient "github.com/cosi-project/runtime/pkg/state/protobuf/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// DefaultSocket is where an agent listens unless told otherwise.
const DefaultSocket = "/run/keelson/keelson.sock"

// Option changes how a Client connects.
type Option func(*options)

type options struct{ socket string }

// WithSocket names the agent's Unix socket.
func WithSocket(path string) Option { return func(o *options) { o.socket = path } }

// Client is safe for concurrent use. Its errors carry gRPC status codes.
type Client struct {
	conn *grpc.ClientConn
	node keelsonv1.NodeServiceClient
}

// New makes a client, which connects on first use.
func New(opts ...Option) (*Client, error) {
	// A MachineConfig holds all layers, as text and again as YAML.
	const largestResponse = 256 << 20

	o := options{socket: DefaultSocket}
	for _, opt := range opts {
		opt(&o)
	}

	conn, err := grpc.NewClient("passthrough:///keelson",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestResponse)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", o.socket)
		}))
	if err != nil {
		return nil, err
	}

	return &Client{conn: conn, node: keelsonv1.NewNodeServiceClient(conn)}, nil
}

// Close ends the connection, and all watches on it.
func (c *Client) Close() error { return c.conn.Close() }

// State gives the node's resources, read-only. A resource arrives typed if its package is imported.
// A watch ends with an Errored event when the agent goes away.
func (c *Client) State() state.State {
	return state.WrapCore(cosiclient.NewAdapter(cosiapi.NewStateClient(c.conn), cosiclient.WithDisableWatchRetry()))
}

// Status sums up the node.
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

// Pause makes the node refuse changes and repair nothing.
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
