package server

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/plan/planpb"
)

func (n *nodeService) Explain(ctx context.Context, request *keelsonv1.ExplainRequest) (*keelsonv1.ExplainResponse, error) {
	done, err := n.reports.take(ctx)
	if err != nil {
		return nil, err
	}

	defer done()

	config, planned, err := n.Changes.PlanActive(ctx)
	if err != nil {
		return nil, status.Error(codes.NotFound, err.Error())
	}

	explanation, err := planpb.Explain(config, planned.Inputs, request)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}

	return explanation, nil
}
