// Package metrics serves the daemon's Prometheus metrics and its liveness and readiness endpoints.
// Gauges are read from the state at each scrape, so nothing runs between scrapes.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
	clientmetrics "k8s.io/client-go/tools/metrics"

	"github.com/keelson-project/keelson/internal/daemon/health"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Sources are read at each scrape.
type Sources struct {
	State state.State
	// Controllers are the names of the controllers that /readyz waits for.
	Controllers []string
	OpenCalls   func() int
	Health      func() health.Health
	// TLS is nil unless the API is served on TCP.
	TLS *pki.Server
}

// Metrics counts what happens between scrapes.
type Metrics struct {
	registry                    *prometheus.Registry
	reconciles, errors, changes *prometheus.CounterVec
	durations                   *prometheus.HistogramVec
}

// New must be called before any Kubernetes client is used.
func New() *Metrics {
	m := &Metrics{
		registry:   prometheus.NewRegistry(),
		reconciles: counter("controller_reconciles_total", "Number of reconciles, by controller.", "controller"),
		errors:     counter("controller_errors_total", "Number of reconciles that failed or had invalid input.", "controller"),
		durations:  histogram("controller_reconcile_duration_seconds", "Duration of a reconcile.", "controller"),
		changes:    counter("changes_total", "Number of config changes, by outcome.", "outcome"),
	}

	// Create these series at zero, because rate() misses the first increment of a new series.
	for _, outcome := range []string{"applied", "refused", "rolled-back"} {
		m.changes.WithLabelValues(outcome)
	}

	m.registry.MustRegister(m.reconciles, m.errors, m.durations, m.changes, kubernetes().requests, kubernetes().durations,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: namespace}))

	return m
}

const namespace = "keelson"

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

func histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: []float64{.001, .01, .1, 1, 10}}, labels)
}

// Reconciled is a reconcile.Observer.
func (m *Metrics) Reconciled(controller string, outcome runtime.ControllerState, took time.Duration) {
	m.reconciles.WithLabelValues(controller).Inc()
	m.durations.WithLabelValues(controller).Observe(took.Seconds())

	if errors := m.errors.WithLabelValues(controller); outcome == runtime.ControllerFailed || outcome == runtime.ControllerInvalid {
		errors.Inc()
	}
}

// Changed counts a config change.
func (m *Metrics) Changed(outcome string) { m.changes.WithLabelValues(outcome).Inc() }

// kubernetes is process-wide, because client-go registers its metrics hooks only once.
var kubernetes = sync.OnceValue(func() kubernetesHooks {
	hooks := kubernetesHooks{
		requests:  counter("kubernetes_requests_total", "Number of the agent's requests to the API server. The code is <error> if there was no response.", "method", "code"),
		durations: histogram("kubernetes_request_duration_seconds", "Duration of requests to the API server, excluding watches.", "method"),
	}
	clientmetrics.Register(clientmetrics.RegisterOpts{RequestResult: hooks, RequestLatency: hooks})

	return hooks
})

// kubernetesHooks has no host or URL label: their values are unbounded and may contain a password.
type kubernetesHooks struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func (h kubernetesHooks) Increment(_ context.Context, code, method, _ string) {
	h.requests.WithLabelValues(method, code).Inc()
}

func (h kubernetesHooks) Observe(_ context.Context, method string, _ url.URL, took time.Duration) {
	h.durations.WithLabelValues(method).Observe(took.Seconds())
}

// Serve runs until ctx ends. It has no authentication, so it exposes only numbers, controller names and reason codes.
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
