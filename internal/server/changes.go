package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/cosi-project/runtime/pkg/safe"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/change"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

func (n *nodeService) Apply(request *keelsonv1.ApplyRequest, stream grpc.ServerStreamingServer[keelsonv1.ApplyResponse]) error {
	// A change that has its turn at once should not be seen to queue.
	const noticeable = 200 * time.Millisecond

	if err := checkApply(request); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}

	wanted, told := changeOf(request), make(chan struct{})
	wanted.Author = callerName(stream.Context())

	notice := time.AfterFunc(noticeable, func() {
		defer close(told)

		_ = stream.Send(&keelsonv1.ApplyResponse{Step: "queue", Message: "waiting for the change that is under way"})
	})

	events, err := n.Changes.Submit(stream.Context(), wanted)
	if !notice.Stop() {
		<-told
	}

	if err != nil {
		return status.FromContextError(err).Err()
	}

	for event := range events {
		if err := stream.Send(responseOf(event, request.GetShowSecrets())); err != nil || event.Outcome != change.InProgress {
			return err
		}
	}

	return status.Error(codes.Unavailable, "the agent stopped before the change was through")
}

func checkApply(r *keelsonv1.ApplyRequest) error {
	switch {
	case r.TryFor != nil && r.GetTryFor().AsDuration() <= 0, r.GetDrainTimeout().AsDuration() < 0:
		return errors.New("a duration has to be positive")
	case r.GetStage() && (r.GetDrain() || r.TryFor != nil):
		return errors.New("a staged change cannot drain the node or be tried; ask for that when you apply it")
	case r.GetConfig().GetKeepPatches() && len(r.GetConfig().GetPatches()) > 0:
		return errors.New("a config either keeps the patches or replaces them")
	case r.GetPatch().GetDelete() && len(r.GetPatch().GetContent()) > 0:
		return errors.New("a patch is either written or deleted")
	case len(r.GetConfig().GetPatches()) > 1000:
		return errors.New("that is over the limit of 1,000 patches; combine some of them")
	default:
		return nil
	}
}

func changeOf(r *keelsonv1.ApplyRequest) change.Request {
	wanted := change.Request{
		Cause: change.Apply, DryRun: r.GetDryRun(), Stage: r.GetStage(), Drain: r.GetDrain(), Force: r.GetForce(), Overwrite: r.GetOverwrite(),
		TryFor: r.GetTryFor().AsDuration(), DrainTimeout: cmp.Or(r.GetDrainTimeout().AsDuration(), 5*time.Minute),
	}
	if r.IfRevision != nil {
		wanted.IfRevision = new(uint64(r.GetIfRevision()))
	}

	switch given := r.GetChange().(type) {
	case *keelsonv1.ApplyRequest_Config:
		wanted.Config = &change.Config{Base: given.Config.GetBase(), KeepPatches: given.Config.GetKeepPatches()}
		for _, file := range given.Config.GetPatches() {
			wanted.Config.Patches = append(wanted.Config.Patches, machineconfig.Layer{Name: file.GetName(), Data: file.GetContent()})
		}
	case *keelsonv1.ApplyRequest_Patch:
		wanted.Cause, wanted.Patch = change.Patch, change.PatchFile{Name: given.Patch.GetName(), Data: given.Patch.GetContent(), Delete: given.Patch.GetDelete()}
	case *keelsonv1.ApplyRequest_Rollback:
		wanted.Cause, wanted.Target = change.Rollback, uint64(given.Rollback.GetRevision())
	}

	return wanted
}

func responseOf(event change.Event, showSecrets bool) *keelsonv1.ApplyResponse {
	outcomes := map[change.Outcome]keelsonv1.Outcome{
		change.Unchanged:   keelsonv1.Outcome_OUTCOME_UNCHANGED,
		change.Applied:     keelsonv1.Outcome_OUTCOME_APPLIED,
		change.Refused:     keelsonv1.Outcome_OUTCOME_REFUSED,
		change.Pending:     keelsonv1.Outcome_OUTCOME_PENDING,
		change.RolledBack:  keelsonv1.Outcome_OUTCOME_ROLLED_BACK,
		change.Planned:     keelsonv1.Outcome_OUTCOME_PLANNED,
		change.Staged:      keelsonv1.Outcome_OUTCOME_STAGED,
		change.Unconfirmed: keelsonv1.Outcome_OUTCOME_UNCONFIRMED,
	}

	// These costs are guesses, and the node has looked: what it found is in the message or the warnings.
	described := planOf(event.Plan, showSecrets)
	if described != nil {
		described.Costs = slices.DeleteFunc(described.GetCosts(), func(c *keelsonv1.Cost) bool {
			return slices.Contains([]string{"less-room", "earlier-eviction", "label-removed"}, c.GetCode())
		})
	}

	return &keelsonv1.ApplyResponse{
		Outcome: outcomes[event.Outcome], Step: event.Step, Message: event.Message, Revision: uint32(event.Revision),
		Warnings: event.Warnings, Plan: described, ConfirmBy: timestamp(event.ConfirmBy),
	}
}

func planOf(d *change.Difference, showSecrets bool) *keelsonv1.Plan {
	if d == nil {
		return nil
	}

	described := plan.Describe(d.From, d.To, showSecrets)
	described.Files = d.Files

	return described
}

func (n *nodeService) Confirm(ctx context.Context, _ *keelsonv1.ConfirmRequest) (*keelsonv1.ConfirmResponse, error) {
	events, err := n.Changes.Submit(ctx, change.Request{Cause: change.Confirm, Author: callerName(ctx)})
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}

	var last change.Event
	for event := range events {
		last = event
	}

	if last.Outcome != change.Applied {
		return nil, status.Error(codes.Aborted, last.Message)
	}

	return &keelsonv1.ConfirmResponse{Revision: uint32(last.Revision)}, nil
}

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
