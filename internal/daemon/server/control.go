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
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func (n *nodeService) Pause(ctx context.Context, _ *keelsonv1.PauseRequest) (*keelsonv1.PauseResponse, error) {
	return &keelsonv1.PauseResponse{}, n.Supervisor.Send(ctx, service.Pause)
}

func (n *nodeService) Resume(ctx context.Context, _ *keelsonv1.ResumeRequest) (*keelsonv1.ResumeResponse, error) {
	return &keelsonv1.ResumeResponse{}, n.Supervisor.Send(ctx, service.Resume)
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

	if err := n.Supervisor.Send(ctx, command); err != nil {
		return nil, err
	}

	settled := n.awaitService(ctx)
	if command == service.Stop && settled.State != runtime.ServiceStopped || command != service.Stop && !settled.Healthy {
		return nil, status.Errorf(codes.Aborted, "the kubelet did not %s: %s", command, settled.Reason)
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

	// A send fails only after the client has disconnected, which also cancels the drain.
	return aborted(ctx, n.Cluster.Drain(ctx, timeout, func(line string) { _ = stream.Send(&keelsonv1.DrainResponse{Message: line}) }))
}

func (n *nodeService) Uncordon(ctx context.Context, _ *keelsonv1.UncordonRequest) (*keelsonv1.UncordonResponse, error) {
	return &keelsonv1.UncordonResponse{}, aborted(ctx, n.Cluster.Uncordon(ctx))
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

func (n *nodeService) Logs(request *keelsonv1.LogsRequest, stream grpc.ServerStreamingServer[keelsonv1.LogsResponse]) error {
	query := kubeletlog.Query{Follow: request.GetFollow(), Tail: -1, ShowSecrets: request.GetShowSecrets()}
	if request.Tail != nil {
		query.Tail = int(request.GetTail())
	}

	if request.GetSince() != nil {
		query.Since = request.GetSince().AsTime()
	}

	if !query.ShowSecrets && n.Log.Size() > 0 {
		n.awaitSecrets(stream.Context())
	}

	return n.Log.Read(stream.Context(), query, func(line string) error { return stream.Send(&keelsonv1.LogsResponse{Line: line}) })
}

// awaitSecrets delays a request just after the daemon starts: the log already exists, but its secrets
// are not known until the config is loaded. The timeout lets a node with no usable revision show its log.
func (n *nodeService) awaitSecrets(ctx context.Context) {
	ctx, cancel := clock.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	if config, err := n.State.WatchFor(ctx, k8s.NewKubeletConfig(k8s.KubeletConfigSpec{}).Metadata(), state.WithEventTypes(state.Created)); err == nil {
		n.Secrets.Learn(config)
	}
}
