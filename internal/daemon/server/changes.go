package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/plan/planpb"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func (n *nodeService) Apply(request *keelsonv1.ApplyRequest, stream grpc.ServerStreamingServer[keelsonv1.ApplyResponse]) error {
	// Report queueing only if the change does not start at once.
	const queueNoticeDelay = 200 * time.Millisecond

	if err := checkApply(request); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}

	change, noticeSent := changeOf(request), make(chan struct{})
	change.Author = callerOf(stream.Context()).name

	notice := time.AfterFunc(queueNoticeDelay, func() {
		defer close(noticeSent)

		_ = stream.Send(&keelsonv1.ApplyResponse{Step: "queue", Message: "waiting for another change to finish"})
	})

	events, err := n.Changes.Submit(stream.Context(), change)
	if !notice.Stop() {
		<-noticeSent
	}

	if err != nil {
		return status.FromContextError(err).Err()
	}

	for event := range events {
		if err := stream.Send(responseOf(event, request.GetShowSecrets())); err != nil || event.Outcome != apply.InProgress {
			return err
		}
	}

	return status.Error(codes.Unavailable, "the agent stopped before the change finished")
}

func checkApply(r *keelsonv1.ApplyRequest) error {
	switch {
	case r.TryFor != nil && r.GetTryFor().AsDuration() <= 0, r.GetDrainTimeout().AsDuration() < 0:
		return errors.New("a duration must be positive")
	case r.GetStage() && (r.GetDrain() || r.TryFor != nil):
		return errors.New("a staged change cannot use drain or try; set them when you apply it")
	case r.GetConfig().GetKeepPatches() && len(r.GetConfig().GetPatches()) > 0:
		return errors.New("a config cannot both keep the patches and replace them")
	case r.GetPatch().GetDelete() && len(r.GetPatch().GetContent()) > 0:
		return errors.New("a patch cannot be both written and deleted")
	case r.GetUpgradeKubelet() && (r.GetPatch() != nil || r.GetRollback() != nil):
		return errors.New("a patch or a rollback cannot upgrade the kubelet; do that in a separate change")
	case len(r.GetConfig().GetPatches()) > 1000:
		return errors.New("the config exceeds the limit of 1,000 patches; combine some of them")
	default:
		return nil
	}
}

func changeOf(r *keelsonv1.ApplyRequest) apply.Request {
	change := apply.Request{
		Cause: apply.Apply, DryRun: r.GetDryRun(), Stage: r.GetStage(), Drain: r.GetDrain(), Force: r.GetForce(), Overwrite: r.GetOverwrite(),
		TryFor: r.GetTryFor().AsDuration(), DrainTimeout: cmp.Or(r.GetDrainTimeout().AsDuration(), defaultTimeout), UpgradeKubelet: r.GetUpgradeKubelet(),
	}
	if r.IfRevision != nil {
		change.IfRevision = new(uint64(r.GetIfRevision()))
	}

	switch given := r.GetChange().(type) {
	case *keelsonv1.ApplyRequest_Config:
		change.Config = &apply.Config{Base: given.Config.GetBase(), KeepPatches: given.Config.GetKeepPatches(), Patches: layersOf(given.Config.GetPatches())}
	case *keelsonv1.ApplyRequest_Patch:
		change.Cause, change.Patch = apply.Patch, apply.PatchFile{Name: given.Patch.GetName(), Data: given.Patch.GetContent(), Delete: given.Patch.GetDelete()}
	case *keelsonv1.ApplyRequest_Rollback:
		change.Cause, change.Target = apply.Rollback, uint64(given.Rollback.GetRevision())
	}

	return change
}

func layersOf(files []*keelsonv1.File) (layers []machineconfig.Layer) {
	for _, file := range files {
		layers = append(layers, machineconfig.Layer{Name: file.GetName(), Data: file.GetContent()})
	}

	return layers
}

func outcomeOf(outcome apply.Outcome) keelsonv1.Outcome {
	return map[apply.Outcome]keelsonv1.Outcome{
		apply.Unchanged:   keelsonv1.Outcome_OUTCOME_UNCHANGED,
		apply.Applied:     keelsonv1.Outcome_OUTCOME_APPLIED,
		apply.Refused:     keelsonv1.Outcome_OUTCOME_REFUSED,
		apply.Pending:     keelsonv1.Outcome_OUTCOME_PENDING,
		apply.RolledBack:  keelsonv1.Outcome_OUTCOME_ROLLED_BACK,
		apply.Planned:     keelsonv1.Outcome_OUTCOME_PLANNED,
		apply.Staged:      keelsonv1.Outcome_OUTCOME_STAGED,
		apply.Unconfirmed: keelsonv1.Outcome_OUTCOME_UNCONFIRMED,
	}[outcome]
}

func responseOf(event apply.Event, showSecrets bool) *keelsonv1.ApplyResponse {
	// Drop the predicted costs that preflight has checked on the node. Its findings are in the message or the warnings.
	described := planOf(event.Plan, showSecrets)
	if described != nil {
		described.Costs = slices.DeleteFunc(described.GetCosts(), func(c *keelsonv1.Cost) bool { return podimpact.ChecksCost(c.GetCode()) })
	}

	return &keelsonv1.ApplyResponse{
		Outcome: outcomeOf(event.Outcome), Step: event.Step, Message: event.Message, Revision: uint32(event.Revision),
		Warnings: event.Warnings, Plan: described, ConfirmBy: timestamp(event.ConfirmBy),
	}
}

func planOf(d *apply.Difference, showSecrets bool) *keelsonv1.Plan {
	if d == nil {
		return nil
	}

	described := planpb.Describe(d.From, d.To, showSecrets)
	described.Files = d.Files

	return described
}

func (n *nodeService) Confirm(ctx context.Context, _ *keelsonv1.ConfirmRequest) (*keelsonv1.ConfirmResponse, error) {
	events, err := n.Changes.Submit(ctx, apply.Request{Cause: apply.Confirm, Author: callerOf(ctx).name})
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}

	var last apply.Event
	for event := range events {
		last = event
	}

	if last.Outcome != apply.Applied {
		return nil, status.Error(codes.Aborted, last.Message)
	}

	author := callerOf(ctx).name
	n.Timeline.Record(eventlog.Event{
		Reason: eventlog.ConfigConfirmed, Author: author, Revision: last.Revision, Message: fmt.Sprintf("%s confirmed revision %d", author, last.Revision),
	})

	return &keelsonv1.ConfirmResponse{Revision: uint32(last.Revision)}, nil
}
