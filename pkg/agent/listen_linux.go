package agent

import (
	"context"
	"fmt"
	"net"
	"slices"

	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/daemon/server"
)

// listeners are opened before anything runs, so that a wrong flag changes nothing on the node.
type listeners struct {
	api []net.Listener
	// metrics is nil without --metrics-listen.
	metrics net.Listener
	// fields has the addresses for the log, with any ports that the kernel chose.
	fields []zap.Field
}

func (s *settings) openListeners(ctx context.Context) (l listeners, err error) {
	socket, err := server.Listen(ctx, s.socket)
	if err != nil {
		return l, err
	}

	l.api, l.fields = []net.Listener{socket}, []zap.Field{zap.String("socket", s.socket)}

	if s.listen != "" {
		listener, err := l.tcp(ctx, "listen", s.listen)
		if err != nil {
			return l, err
		}

		l.api = append(l.api, listener)
	}

	if s.metricsListen != "" {
		l.metrics, err = l.tcp(ctx, "metrics-listen", s.metricsListen)
	}

	return l, err
}

func (l *listeners) tcp(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give --%s a free port, as HOST:PORT or :PORT", err, flag)
	}

	l.fields = append(l.fields, zap.Stringer(flag, listener.Addr()))

	return listener, nil
}

func (l listeners) close() {
	for _, listener := range append(slices.Clip(l.api), l.metrics) {
		if listener != nil {
			_ = listener.Close()
		}
	}
}
