package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/keelson-project/keelson/resources/runtime"
)

// Serve runs until ctx ends. It has no authentication, so it exposes only numbers and controller names.
func (m *Metrics) Serve(ctx context.Context, listener net.Listener, sources Sources) error {
	const (
		maxConnections = 64
		timeout        = 10 * time.Second
	)

	m.registry.MustRegister(gauges{sources})

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", sources.ready)

	server := &http.Server{Handler: routes, ReadTimeout: timeout, WriteTimeout: timeout, MaxHeaderBytes: 16 << 10}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the metrics: %w", err)
	}

	return nil
}

// ready succeeds once every controller has published a status, which it does after its first reconcile.
func (s Sources) ready(w http.ResponseWriter, request *http.Request) {
	var awaited []string

	for _, name := range s.Controllers {
		if _, err := safe.StateGetByID[*runtime.ControllerStatus](request.Context(), s.State, name); err != nil {
			awaited = append(awaited, name)
		}
	}

	if len(awaited) > 0 {
		http.Error(w, "waiting for the first reconcile of "+strings.Join(awaited, ", "), http.StatusServiceUnavailable)
	} else {
		_, _ = fmt.Fprintln(w, "ok")
	}
}
