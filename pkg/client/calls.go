package client

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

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

// CheckNode runs the node checks of a probation, which start a canary pod.
func (c *Client) CheckNode(ctx context.Context) (*keelsonv1.CheckNodeResponse, error) {
	return c.node.CheckNode(ctx, &keelsonv1.CheckNodeRequest{})
}

// Explain says where a kubelet setting comes from.
func (c *Client) Explain(ctx context.Context, request *keelsonv1.ExplainRequest) (*keelsonv1.ExplainResponse, error) {
	return c.node.Explain(ctx, request)
}

// Logs yields the kubelet's output. An error is the last item.
func (c *Client) Logs(ctx context.Context, request *keelsonv1.LogsRequest) iter.Seq2[*keelsonv1.LogsResponse, error] {
	return receive(ctx, request, c.node.Logs)
}

// Events yields the node's timeline, oldest first. An error is the last item.
func (c *Client) Events(ctx context.Context, request *keelsonv1.EventsRequest) iter.Seq2[*keelsonv1.EventsResponse, error] {
	return receive(ctx, request, c.node.Events)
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

// Apply changes the node's config. It yields progress messages, and then the outcome or an error.
// A change that is refused or rolled back is an outcome, not an error.
func (c *Client) Apply(ctx context.Context, request *keelsonv1.ApplyRequest) iter.Seq2[*keelsonv1.ApplyResponse, error] {
	return receive(ctx, request, c.node.Apply)
}

// Confirm commits a revision that was applied with try_for.
func (c *Client) Confirm(ctx context.Context) (*keelsonv1.ConfirmResponse, error) {
	return c.node.Confirm(ctx, &keelsonv1.ConfirmRequest{})
}

// History lists the stored revisions.
func (c *Client) History(ctx context.Context) (*keelsonv1.HistoryResponse, error) {
	return c.node.History(ctx, &keelsonv1.HistoryRequest{})
}

// Diff compares two stored revisions.
func (c *Client) Diff(ctx context.Context, request *keelsonv1.DiffRequest) (*keelsonv1.DiffResponse, error) {
	return c.node.Diff(ctx, request)
}

// Drain cordons the Node and evicts its pods. It yields progress, and ends once they are gone or
// with an error. Canceling stops the evictions. The Node stays cordoned either way.
func (c *Client) Drain(ctx context.Context, request *keelsonv1.DrainRequest) iter.Seq2[*keelsonv1.DrainResponse, error] {
	return receive(ctx, request, c.node.Drain)
}

// Uncordon removes a cordon that Drain set. It fails on anyone else's cordon, and succeeds if there is none.
func (c *Client) Uncordon(ctx context.Context) error {
	_, err := c.node.Uncordon(ctx, &keelsonv1.UncordonRequest{})

	return err
}

// Join adds the node to a cluster with a bootstrap token. Like Adopt and Reset, it yields progress
// messages, and then the outcome or an error. A refusal is an outcome, not an error.
func (c *Client) Join(ctx context.Context, request *keelsonv1.JoinRequest) iter.Seq2[*keelsonv1.JoinResponse, error] {
	return receive(ctx, request, c.node.Join)
}

// Adopt takes over the kubelet that kubeadm has set up on the host.
func (c *Client) Adopt(ctx context.Context, request *keelsonv1.AdoptRequest) iter.Seq2[*keelsonv1.AdoptResponse, error] {
	return receive(ctx, request, c.node.Adopt)
}

// UndoAdoption gives an adopted node back to kubelet.service.
func (c *Client) UndoAdoption(ctx context.Context, request *keelsonv1.UndoAdoptionRequest) iter.Seq2[*keelsonv1.UndoAdoptionResponse, error] {
	return receive(ctx, request, c.node.UndoAdoption)
}

// Reset removes the node from its cluster.
func (c *Client) Reset(ctx context.Context, request *keelsonv1.ResetRequest) iter.Seq2[*keelsonv1.ResetResponse, error] {
	return receive(ctx, request, c.node.Reset)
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
