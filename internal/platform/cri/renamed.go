package cri

import "context"

// Examine is the old name of Inspect.
func Examine(ctx context.Context, endpoint string) (Info, error) { return Inspect(ctx, endpoint) }
