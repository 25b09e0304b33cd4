package client

import (
	"context"
	"iter"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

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
