package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

func (n *nodeService) Drain(request *keelsonv1.DrainRequest, stream grpc.ServerStreamingServer[keelsonv1.DrainResponse]) error {
	timeout, err := patienceOf(request.GetTimeout())
	if err != nil {
		return err
	}

	ctx := stream.Context()

	// A send fails only once the client has left, which also ends the drain.
	return aborted(ctx, n.Cluster.Drain(ctx, timeout, func(line string) { _ = stream.Send(&keelsonv1.DrainResponse{Message: line}) }))
}

func (n *nodeService) Uncordon(ctx context.Context, _ *keelsonv1.UncordonRequest) (*keelsonv1.UncordonResponse, error) {
	return &keelsonv1.UncordonResponse{}, aborted(ctx, n.Cluster.Uncordon(ctx))
}

func aborted(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	default:
		return status.Error(codes.Aborted, err.Error())
	}
}
