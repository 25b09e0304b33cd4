package server

import (
	"context"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/resources/runtime"
)

func (n *nodeService) Pause(ctx context.Context, _ *keelsonv1.PauseRequest) (*keelsonv1.PauseResponse, error) {
	return &keelsonv1.PauseResponse{}, n.recordOrder(ctx, eventlog.PauseRequested, "pause").check(n.Supervisor.Send(ctx, service.Pause))
}

func (n *nodeService) Resume(ctx context.Context, _ *keelsonv1.ResumeRequest) (*keelsonv1.ResumeResponse, error) {
	return &keelsonv1.ResumeResponse{}, n.recordOrder(ctx, eventlog.ResumeRequested, "resume").check(n.Supervisor.Send(ctx, service.Resume))
}

func (n *nodeService) ControlService(ctx context.Context, request *keelsonv1.ControlServiceRequest) (*keelsonv1.ControlServiceResponse, error) {
	command, known := map[keelsonv1.ServiceAction]service.Command{
		keelsonv1.ServiceAction_SERVICE_ACTION_START:   service.Start,
		keelsonv1.ServiceAction_SERVICE_ACTION_STOP:    service.Stop,
		keelsonv1.ServiceAction_SERVICE_ACTION_RESTART: service.Restart,
	}[request.GetAction()]
	if !known {
		return nil, status.Error(codes.InvalidArgument, "the action must be start, stop or restart")
	}

	reasons := map[service.Command]eventlog.Reason{service.Start: eventlog.StartRequested, service.Stop: eventlog.StopRequested, service.Restart: eventlog.RestartRequested}
	order := n.recordOrder(ctx, reasons[command], "service "+string(command))

	if err := n.Supervisor.Send(ctx, command); err != nil {
		return nil, order.check(err)
	}

	settled := n.awaitService(ctx)
	if command == service.Stop && settled.State != runtime.ServiceStopped || command != service.Stop && !settled.Healthy {
		return nil, order.check(status.Errorf(codes.Aborted, "the kubelet did not %s: %s", command, settled.Reason))
	}

	return &keelsonv1.ControlServiceResponse{Kubelet: n.kubelet(ctx)}, nil
}

// awaitService waits until the kubelet has finished starting or stopping.
func (n *nodeService) awaitService(ctx context.Context) runtime.ServiceSpec {
	ctx, cancel := clock.WithTimeout(ctx, time.Minute)
	defer cancel()

	var last runtime.ServiceSpec

	// On a timeout, return the last state seen.
	_, _ = n.State.WatchFor(ctx, runtime.NewService(runtime.KubeletServiceID, last).Metadata(), state.WithCondition(func(r resource.Resource) (bool, error) {
		if current, ok := r.(*runtime.Service); ok {
			last = *current.TypedSpec()
		}

		return last.Healthy || last.State != runtime.ServiceRunning && last.State != runtime.ServiceStopping, nil
	}))

	return last
}

func (n *nodeService) Drain(request *keelsonv1.DrainRequest, stream grpc.ServerStreamingServer[keelsonv1.DrainResponse]) error {
	timeout, err := timeoutOf(request.GetTimeout())
	if err != nil {
		return err
	}

	ctx := stream.Context()
	order := n.recordOrder(ctx, eventlog.DrainRequested, "drain")

	// A send fails only after the client has disconnected, which also cancels the drain.
	return order.finish(aborted(ctx, n.Cluster.Drain(ctx, timeout, func(line string) { _ = stream.Send(&keelsonv1.DrainResponse{Message: line}) })))
}

func (n *nodeService) Uncordon(ctx context.Context, _ *keelsonv1.UncordonRequest) (*keelsonv1.UncordonResponse, error) {
	return &keelsonv1.UncordonResponse{}, n.recordOrder(ctx, eventlog.UncordonRequested, "uncordon").check(aborted(ctx, n.Cluster.Uncordon(ctx)))
}

func (n *nodeService) CheckNode(ctx context.Context, _ *keelsonv1.CheckNodeRequest) (*keelsonv1.CheckNodeResponse, error) {
	response := &keelsonv1.CheckNodeResponse{}

	return response, aborted(ctx, n.Changes.CheckNode(ctx, func(name string, result nodecheck.Result) {
		response.Checks = append(response.Checks, &keelsonv1.NodeCheck{Name: name, Result: string(result.Status), Message: result.Message})
	}))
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
