//go:build linux

package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/log"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// In the pods' namespace, the kubelet's own garbage collection would remove its image.
const (
	ownNamespace  = "keelson"
	podsNamespace = "k8s.io"
)

// daemon is a connection to containerd. Its methods need the context that came with it.
type daemon struct {
	*containerd.Client
	// Info is empty unless it came from open.
	cri.Info
}

// dial makes calls fail at once while containerd is down, where the client's own dialer would wait.
func dial(ctx context.Context, endpoint string) (context.Context, *daemon, error) {
	if endpoint == "" {
		return nil, nil, errors.New("no containerd is known")
	}

	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, nil, fmt.Errorf("connect to containerd at %s: %w", endpoint, err)
	}

	client, err := containerd.NewWithConn(conn, containerd.WithDefaultRuntime(defaults.DefaultRuntime))
	if err != nil {
		return nil, nil, err
	}

	// The client would log to stderr, in its own format, what it also returns.
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)

	return log.WithLogger(namespaces.WithNamespace(ctx, ownNamespace), logrus.NewEntry(quiet)), &daemon{Client: client}, nil
}

func (d *daemon) close() { _ = d.Close() }

// open connects to a containerd that is ready, and notes where it is for the calls that are not told.
func (w *Backend) open(ctx context.Context, endpoint string) (context.Context, *daemon, error) {
	info, err := cri.Inspect(ctx, endpoint)
	if err != nil {
		return nil, nil, reason.With(reason.RuntimeUnavailable, reconcile.Waiting("containerd (%v); start it, or set HostConfig.runtimeEndpoint", err))
	}

	if _, err := fsutil.WriteFile(w.endpointFile(), []byte(endpoint), 0o600); err != nil {
		return nil, nil, err
	}

	ctx, d, err := dial(ctx, endpoint)
	if err != nil {
		return nil, nil, err
	}

	d.Info = info
	d.Snapshotter = cmp.Or(info.Snapshotter, defaults.DefaultSnapshotter)

	return ctx, d, nil
}

func (w *Backend) endpointFile() string { return filepath.Join(w.StateDir, "containerd-endpoint") }

// lastEndpoint is empty while the agent has nothing in any containerd.
func (w *Backend) lastEndpoint() string {
	endpoint, _ := os.ReadFile(w.endpointFile())

	return string(endpoint)
}
