package client

import (
	"context"
	"iter"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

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
