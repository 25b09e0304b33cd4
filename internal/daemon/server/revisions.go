package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"github.com/cosi-project/runtime/pkg/safe"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/plan/planpb"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

func (n *nodeService) History(ctx context.Context, _ *keelsonv1.HistoryRequest) (*keelsonv1.HistoryResponse, error) {
	list, err := safe.StateListAll[*config.Revision](ctx, n.State)
	if err != nil {
		return nil, err
	}

	response := &keelsonv1.HistoryResponse{}

	for found := range list.All() {
		r := found.TypedSpec()
		response.Revisions = append(response.Revisions, &keelsonv1.Revision{
			Number: uint32(r.Number), Time: timestamp(r.Time), Author: r.Author, Cause: r.Cause, State: string(r.State),
			Reason: cmp.Or(r.Reason, r.Progress), KubeletVersion: r.Kubelet.Version, Changed: r.Changed,
		})
	}

	slices.SortFunc(response.GetRevisions(), func(a, b *keelsonv1.Revision) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })

	return response, nil
}

func (n *nodeService) Diff(ctx context.Context, request *keelsonv1.DiffRequest) (*keelsonv1.DiffResponse, error) {
	n.comparing.Lock()
	defer n.comparing.Unlock()

	difference, from, err := n.Changes.Compare(ctx, uint64(request.GetFrom()), uint64(request.GetTo()))
	if err != nil {
		return nil, status.Error(codes.NotFound, err.Error())
	}

	var texts []string

	for _, side := range []plan.Side{difference.From, difference.To} {
		text, err := side.Config.YAML()
		if err == nil && !request.GetShowSecrets() {
			text, err = machineconfig.Mask(text)
		}

		if err != nil {
			return nil, err
		}

		texts = append(texts, string(text))
	}

	return &keelsonv1.DiffResponse{
		From: uint32(from), To: request.GetTo(), Plan: planOf(difference, request.GetShowSecrets()),
		Config: udiff.Unified(fmt.Sprint("revision ", from), fmt.Sprint("revision ", request.GetTo()), texts[0], texts[1]),
	}, nil
}

func (n *nodeService) Explain(ctx context.Context, request *keelsonv1.ExplainRequest) (*keelsonv1.ExplainResponse, error) {
	release, err := n.reports.acquire(ctx)
	if err != nil {
		return nil, err
	}

	defer release()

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
