package server

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/membership"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// defaultTimeout applies to a drain or a join that sets none.
const defaultTimeout = 5 * time.Minute

func timeoutOf(given *durationpb.Duration) (time.Duration, error) {
	if given != nil && given.AsDuration() <= 0 {
		return 0, status.Error(codes.InvalidArgument, "the timeout must be positive; omit it for the default of five minutes")
	}

	return cmp.Or(given.AsDuration(), defaultTimeout), nil
}

// Join, like Adopt and Reset, ignores errors from sending progress. A send fails only after the
// client has disconnected, which also cancels the context.
func (n *nodeService) Join(request *keelsonv1.JoinRequest, stream grpc.ServerStreamingServer[keelsonv1.JoinResponse]) error {
	invitation, err := bootstrap.ParseJoinArgs(request.GetEndpoint(), request.GetToken(), request.GetCaCertHashes())
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	} else if len(request.GetPatches()) >= 1000 {
		return status.Error(codes.InvalidArgument, "together with the cluster's patch, this exceeds the limit of 1,000 patches; combine some of them")
	}

	name, err := bootstrap.ParseNodeName(request.GetNodeName())
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}

	timeout, err := timeoutOf(request.GetTimeout())
	if err != nil {
		return err
	}

	// A timeout that the caller gives is kept to the second.
	withTimeout := context.WithTimeout
	if request.GetTimeout() == nil {
		withTimeout = clock.WithTimeout
	}

	ctx, cancel := withTimeout(stream.Context(), timeout)
	defer cancel()

	join := membership.JoinRequest{
		JoinArgs: invitation, Author: callerOf(ctx).name, NodeName: name, Patches: layersOf(request.GetPatches()),
		WaitReady: request.GetWaitReady(), PrepareHost: request.GetPrepareHost(),
	}
	order := n.recordOrder(ctx, eventlog.JoinRequested, "join")
	joined := n.Member.Join(ctx, join, func(step, message string) { _ = stream.Send(&keelsonv1.JoinResponse{Step: step, Message: message}) })
	order.finishWith(joined.Result)

	return stream.Send(&keelsonv1.JoinResponse{
		Outcome: outcomeOf(joined.Outcome), Message: joined.Message, Warnings: joined.Warnings, Nodename: joined.Nodename,
		Registered: joined.Registered, Ready: joined.Ready, PrepareHost: join.PrepareHost,
	})
}

func (n *nodeService) Adopt(request *keelsonv1.AdoptRequest, stream grpc.ServerStreamingServer[keelsonv1.AdoptResponse]) error {
	var order order
	if !request.GetDryRun() {
		order = n.recordOrder(stream.Context(), eventlog.AdoptRequested, "adopt")
	}

	adopt := membership.AdoptRequest{Author: callerOf(stream.Context()).name, DryRun: request.GetDryRun(), PrepareHost: request.GetPrepareHost()}
	adopted := n.Member.Adopt(stream.Context(), adopt, func(step, message string) { _ = stream.Send(&keelsonv1.AdoptResponse{Step: step, Message: message}) })
	order.finishWith(adopted.Result)

	response := &keelsonv1.AdoptResponse{
		Outcome: outcomeOf(adopted.Outcome), Message: adopted.Message, Warnings: adopted.Warnings, Nodename: adopted.Nodename,
		Plan: planOf(adopted.Difference, request.GetShowSecrets()), Files: map[string]string{}, PrepareHost: adopt.PrepareHost,
	}

	for _, file := range adopted.Files {
		text, err := machineconfig.Mask(file.Data)
		if request.GetShowSecrets() {
			text = file.Data
		} else if err != nil {
			return err
		}

		response.Files[file.Name] = string(text)
	}

	return stream.Send(response)
}

func (n *nodeService) UndoAdoption(request *keelsonv1.UndoAdoptionRequest, stream grpc.ServerStreamingServer[keelsonv1.UndoAdoptionResponse]) error {
	var order order
	if !request.GetDryRun() {
		order = n.recordOrder(stream.Context(), eventlog.UndoAdoptionRequested, "adopt --undo")
	}

	result := n.Member.Undo(stream.Context(), request.GetDryRun(),
		func(step, message string) {
			_ = stream.Send(&keelsonv1.UndoAdoptionResponse{Step: step, Message: message})
		})
	order.finishWith(result.Result)

	return stream.Send(&keelsonv1.UndoAdoptionResponse{
		Outcome: outcomeOf(result.Outcome), Message: result.Message, Warnings: result.Warnings, Nodename: result.Nodename,
		Plan: planOf(result.Difference, request.GetShowSecrets()), SetAside: result.Backups,
	})
}

func (n *nodeService) Reset(request *keelsonv1.ResetRequest, stream grpc.ServerStreamingServer[keelsonv1.ResetResponse]) error {
	timeout, err := timeoutOf(request.GetDrainTimeout())
	if err != nil {
		return err
	}

	order := n.recordOrder(stream.Context(), eventlog.ResetRequested, map[bool]string{false: "reset", true: "reset --force"}[request.GetForce()])
	result := n.Member.Reset(stream.Context(), membership.ResetRequest{Force: request.GetForce(), DrainTimeout: timeout},
		func(step, message string) { _ = stream.Send(&keelsonv1.ResetResponse{Step: step, Message: message}) })
	order.finishWith(result.Result)

	return stream.Send(&keelsonv1.ResetResponse{
		Outcome: outcomeOf(result.Outcome), Message: result.Message, Warnings: result.Warnings, Nodename: result.Nodename,
		SetAside: result.Backups, NextSteps: result.NextSteps,
	})
}
