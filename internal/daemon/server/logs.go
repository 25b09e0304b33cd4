package server

import (
	"context"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/sanitize"
	"github.com/keelson-project/keelson/resources/k8s"
)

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

	if request.GetSanitize() {
		return n.sendSanitized(query, stream)
	}

	return n.Log.Read(stream.Context(), query, func(line string) error { return stream.Send(&keelsonv1.LogsResponse{Line: line}) })
}

// sendSanitized counts as a report, because it loads stored revisions.
func (n *nodeService) sendSanitized(query kubeletlog.Query, stream grpc.ServerStreamingServer[keelsonv1.LogsResponse]) error {
	if query.Follow {
		return status.Error(codes.InvalidArgument, "a sanitized log cannot be followed, because a later revision may have new secrets")
	}

	release, err := n.reports.acquire(stream.Context())
	if err != nil {
		return err
	}

	sanitizer, err := sanitize.ForNode(n.Changes.StateDir)

	release()

	if err != nil {
		return err
	}

	return sanitizer.KubeletLog(stream.Context(), n.Log, query, func(line string) error {
		return stream.Send(&keelsonv1.LogsResponse{Line: line, Sanitized: true})
	})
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
