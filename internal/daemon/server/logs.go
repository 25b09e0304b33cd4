package server

import (
	"context"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/grpc"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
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

	return n.Log.Read(stream.Context(), query, func(line string) error { return stream.Send(&keelsonv1.LogsResponse{Line: line}) })
}

// awaitSecrets delays a request just after the daemon starts: the log already exists, but its secrets
// are not known until the config is loaded. The timeout lets a node with no usable revision show its log.
func (n *nodeService) awaitSecrets(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	if config, err := n.State.WatchFor(ctx, k8s.NewKubeletConfig(k8s.KubeletConfigSpec{}).Metadata(), state.WithEventTypes(state.Created)); err == nil {
		n.Secrets.Learn(config)
	}
}
