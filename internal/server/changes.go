package server

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/change"
)

func (n *nodeService) Apply(_ *keelsonv1.ApplyRequest, stream grpc.ServerStreamingServer[keelsonv1.ApplyResponse]) error {
	outcomes := map[change.Outcome]keelsonv1.Outcome{
		change.Unchanged: keelsonv1.Outcome_OUTCOME_UNCHANGED,
		change.Applied:   keelsonv1.Outcome_OUTCOME_APPLIED,
		change.Refused:   keelsonv1.Outcome_OUTCOME_REFUSED,
		change.Pending:   keelsonv1.Outcome_OUTCOME_PENDING,
	}

	events, err := n.Changes.Request(stream.Context(), change.Apply)
	if err != nil {
		return status.FromContextError(err).Err()
	}

	for event := range events {
		response := &keelsonv1.ApplyResponse{Outcome: outcomes[event.Outcome], Message: event.Message, Revision: uint32(event.Revision), Warnings: event.Warnings}
		if err := stream.Send(response); err != nil {
			return err
		}
	}

	return nil
}
