package server

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

// accept identifies each connection, and hands it to the gRPC server for its role. It returns once ctx ends.
func (s *Server) accept(ctx context.Context, listener net.Listener) {
	var greetings sync.WaitGroup

	defer greetings.Wait()
	defer func() { _ = listener.Close() }()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	// Each listener has its own, so that strangers on TCP cannot keep anyone from the socket.
	unidentified := make(chan struct{}, maxHandshakes)

	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			s.backOff(ctx, err)

			continue
		}

		unidentified <- struct{}{}

		greetings.Go(func() {
			defer func() { <-unidentified }()

			if err := s.greet(ctx, conn); err != nil {
				s.refusals.Info("refused a connection", zap.String("error", err.Error()), zap.Stringer("from", conn.RemoteAddr()))

				_ = conn.Close()
			}
		})
	}
}

// backOff waits out a lack of descriptors or memory, which is no reason to stop looking after the kubelet.
func (s *Server) backOff(ctx context.Context, err error) {
	select {
	case <-ctx.Done():
	case <-time.After(100 * time.Millisecond):
		s.refusals.Warn("accept a connection", zap.Error(err))
	}
}

func (s *Server) greet(ctx context.Context, raw net.Conn) error {
	conn, who, err := s.identify(ctx, raw)
	if err != nil {
		return err
	}

	leave, err := s.connections.enter(who)
	if err != nil {
		return err
	}

	known := &connection{Conn: conn, who: who, release: leave}

	// A watch must not outlive the certificate that it was opened with.
	if !who.expires.IsZero() {
		expiry := time.AfterFunc(time.Until(who.expires), func() { _ = raw.Close() })
		known.release = func() { expiry.Stop(); leave() }
	}

	door := s.others
	if who.role == pki.Admin {
		door = s.admins
	}

	select {
	case door.arrivals <- known:
	case <-door.closed:
		_ = known.Close()
	}

	return nil
}

func (s *Server) identify(ctx context.Context, conn net.Conn) (net.Conn, caller, error) {
	if local, ok := conn.(*net.UnixConn); ok {
		who, err := localCaller(local)

		return conn, who, err
	}

	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()

	secure := tls.Server(conn, s.node.TLS.Config())
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, caller{}, err
	}

	return secure, certified(secure.ConnectionState().VerifiedChains[0][0], conn.RemoteAddr()), nil
}

// connection is one whose caller is known.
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

// door is the listener of one gRPC server.
type door struct {
	arrivals chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func newDoor() *door { return &door{arrivals: make(chan net.Conn), closed: make(chan struct{})} }

func (d *door) Addr() net.Addr { return caller{} }

func (d *door) Accept() (net.Conn, error) {
	select {
	case conn := <-d.arrivals:
		return conn, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *door) Close() error {
	d.once.Do(func() { close(d.closed) })

	return nil
}
