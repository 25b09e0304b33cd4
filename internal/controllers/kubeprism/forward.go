package kubeprism

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// dialTimeout is shared among the endpoint's addresses, which are tried in turn.
	dialTimeout = 10 * time.Second
	// acceptRetryDelay avoids a busy loop while the process is out of file descriptors.
	acceptRetryDelay = 100 * time.Millisecond
)

// forwarder passes TCP through untouched, so TLS stays between the client and the API server.
type forwarder struct {
	route

	logger  *zap.Logger
	cancel  context.CancelFunc
	ctx     context.Context
	tasks   sync.WaitGroup
	failing atomic.Bool
}

// forward serves until ctx ends, or it is stopped.
func forward(ctx context.Context, r route, logger *zap.Logger) (*forwarder, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.from)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	f := &forwarder{route: r, logger: logger, ctx: ctx, cancel: cancel}

	f.tasks.Go(func() {
		<-ctx.Done()

		_ = listener.Close()
	})
	f.tasks.Go(func() {
		for ctx.Err() == nil {
			if client, err := listener.Accept(); err == nil {
				f.tasks.Go(func() { f.serve(ctx, client) })
			} else if ctx.Err() == nil {
				time.Sleep(acceptRetryDelay)
			}
		}
	})
	logger.Info("forwarding " + r.from + " to " + r.to)

	return f, nil
}

// stop also closes the open connections, so that no watch stays on the old endpoint.
func (f *forwarder) stop() {
	f.cancel()
	f.tasks.Wait()
}

func (f *forwarder) serve(ctx context.Context, client net.Conn) {
	defer func() { _ = client.Close() }()

	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", f.to)
	if wasFailing := f.failing.Swap(err != nil); err != nil {
		if !wasFailing && ctx.Err() == nil {
			f.logger.Warn("KubePrism cannot reach the endpoint", zap.Error(err))
		}

		return
	}

	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()

	// EOF closes only its own direction, because a response may still be on its way.
	pipe := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if tcp, ok := to.(*net.TCPConn); err != nil || !ok || tcp.CloseWrite() != nil {
			closeBoth()
		}
	}

	var upstream sync.WaitGroup

	upstream.Go(func() { pipe(server, client) })
	pipe(client, server)
	upstream.Wait()
}
