package client

import (
	"context"
	"iter"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// Join adds the node to a cluster with a bootstrap token. Like Adopt and Reset, it yields progress
// messages, and then the outcome or an error. A refusal is an outcome, not an error.
func (c *Client) Join(ctx context.Context, request *keelsonv1.JoinRequest) iter.Seq2[*keelsonv1.JoinResponse, error] {
	return receive(ctx, request, c.node.Join)
}

// Adopt takes over the kubelet that kubeadm has set up on the host.
func (c *Client) Adopt(ctx context.Context, request *keelsonv1.AdoptRequest) iter.Seq2[*keelsonv1.AdoptResponse, error] {
	return receive(ctx, request, c.node.Adopt)
}

// Reset removes the node from its cluster.
func (c *Client) Reset(ctx context.Context, request *keelsonv1.ResetRequest) iter.Seq2[*keelsonv1.ResetResponse, error] {
	return receive(ctx, request, c.node.Reset)
}
