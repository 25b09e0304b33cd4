package cri

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
)

// WatchConnection reports whether the runtime accepts connections, until ctx ends. It keeps one open and sends
// no request, so it costs nothing while the runtime is up, and does not notice one that hangs.
func WatchConnection(ctx context.Context, endpoint string, report func(connected bool)) error {
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithReadBufferSize(0), grpc.WithWriteBufferSize(0),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Second, MaxDelay: time.Second}, MinConnectTimeout: time.Minute}))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	for {
		state := conn.GetState()
		if state == connectivity.Idle {
			conn.Connect()
		} else if state != connectivity.Connecting {
			report(state == connectivity.Ready)
		}

		if !conn.WaitForStateChange(ctx, state) {
			return nil
		}
	}
}
