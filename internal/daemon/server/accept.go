package server

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

// accept authenticates each connection and passes it to the gRPC server for its role, until ctx ends.
func (s *Server) accept(ctx context.Context, listener net.Listener) {
	var handshakes sync.WaitGroup

	defer handshakes.Wait()
	defer func() { _ = listener.Close() }()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	// The limit is per listener, so that unauthenticated TCP clients cannot block the Unix socket.
	pending := make(chan struct{}, maxHandshakes)

	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			// Running out of file descriptors or memory must not stop the daemon.
			if clock.Sleep(ctx, 100*time.Millisecond) {
				s.refusals.Warn("accept a connection", zap.Error(err))
			}

			continue
		}

		pending <- struct{}{}

		handshakes.Go(func() {
			defer func() { <-pending }()

			if err := s.admit(ctx, conn); err != nil {
				s.refusals.Info("refused a connection", zap.String("error", err.Error()), zap.Stringer("from", conn.RemoteAddr()))

				_ = conn.Close()
			}
		})
	}
}

func (s *Server) admit(ctx context.Context, raw net.Conn) error {
	conn, who, err := s.authenticate(ctx, raw)
	if err != nil {
		return err
	}

	release, err := s.connections.acquire(who)
	if err != nil {
		return err
	}

	admitted := &connection{Conn: conn, who: who, release: release}

	// A watch must not outlive the certificate that it was opened with.
	if !who.expires.IsZero() {
		lifetime := time.Until(who.expires)
		if s.node.TLS.CheckRevocation(who.certificate, 0) != nil {
			lifetime = handshakeTimeout // long enough to be told why, without using up the connections of that name
		}

		expiry := time.AfterFunc(lifetime, func() { _ = raw.Close() })
		admitted.release = func() { expiry.Stop(); release() }
	}

	target := s.others
	if who.role == pki.Admin {
		target = s.admins
	}

	select {
	case target.conns <- admitted:
	case <-target.closed:
		_ = admitted.Close()
	}

	return nil
}

func (s *Server) authenticate(ctx context.Context, conn net.Conn) (net.Conn, caller, error) {
	if local, ok := conn.(*net.UnixConn); ok {
		who, err := localCaller(local)

		return conn, who, err
	}

	ctx, cancel := clock.WithTimeout(ctx, handshakeTimeout)
	defer cancel()

	secure := tls.Server(conn, s.node.TLS.Config())
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, caller{}, err
	}

	return secure, remoteCaller(secure.ConnectionState().VerifiedChains[0][0], conn.RemoteAddr()), nil
}

// connection is an authenticated connection.
type connection struct {
	net.Conn

	who     caller
	release func()
	once    sync.Once
}

func (c *connection) RemoteAddr() net.Addr { return c.who }

func (c *connection) Close() error {
	c.once.Do(c.release)

	return c.Conn.Close()
}

// backend is a gRPC server, and the net.Listener through which it receives authenticated connections.
type backend struct {
	server *grpc.Server
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (b *backend) Addr() net.Addr { return caller{} }

func (b *backend) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *backend) Close() error {
	b.once.Do(func() { close(b.closed) })

	return nil
}
