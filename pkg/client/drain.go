package client

import (
	"context"
	"iter"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// Drain cordons the Node and evicts its pods. It yields progress, and ends once they are gone or
// with an error. Leaving early stops the evictions; the cordon stays in any case.
func (c *Client) Drain(ctx context.Context, request *keelsonv1.DrainRequest) iter.Seq2[*keelsonv1.DrainResponse, error] {
	return receive(ctx, request, c.node.Drain)
}

// Uncordon lifts the cordon of a Drain. Anyone else's is an error, and none at all is not.
func (c *Client) Uncordon(ctx context.Context) error {
	_, err := c.node.Uncordon(ctx, &keelsonv1.UncordonRequest{})

	return err
}
