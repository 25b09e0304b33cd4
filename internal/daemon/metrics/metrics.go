// Package metrics serves the daemon's Prometheus metrics, and its liveness and readiness.
// Gauges are read from the state at each scrape, so nothing here runs in between.
package metrics

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	clientmetrics "k8s.io/client-go/tools/metrics"

	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Sources is what is read at a scrape.
type Sources struct {
	State state.State
	// Controllers names those that readiness waits for.
	Controllers []string
	OpenCalls   func() int
	// TLS is nil unless the API is served on TCP.
	TLS *pki.Server
}

// Metrics counts what happens between scrapes.
type Metrics struct {
	registry                    *prometheus.Registry
	reconciles, errors, changes *prometheus.CounterVec
	durations                   *prometheus.HistogramVec
}

// New has to be called before any Kubernetes client is used.
func New() *Metrics {
	m := &Metrics{
		registry:   prometheus.NewRegistry(),
		reconciles: counter("controller_reconciles_total", "Steps that a controller has taken.", "controller"),
		errors:     counter("controller_errors_total", "Steps that failed, or found their input invalid.", "controller"),
		durations:  histogram("controller_reconcile_duration_seconds", "The time that a step took.", "controller"),
		changes:    counter("changes_total", "Changes of the config, by how they ended.", "outcome"),
	}

	// A rate misses the first event of a series that did not exist before it.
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

// Changed counts a change of the config.
func (m *Metrics) Changed(outcome string) { m.changes.WithLabelValues(outcome).Inc() }

// kubernetes is shared by the process, since client-go takes its hooks only once.
var kubernetes = sync.OnceValue(func() kubernetesHooks {
	hooks := kubernetesHooks{
		requests:  counter("kubernetes_requests_total", "The agent's requests to the API server. The code is <error> where no answer came.", "method", "code"),
		durations: histogram("kubernetes_request_duration_seconds", "The time that a request to the API server took, watches aside.", "method"),
	}
	clientmetrics.Register(clientmetrics.RegisterOpts{RequestResult: hooks, RequestLatency: hooks})

	return hooks
})

// kubernetesHooks leaves out hosts and URLs, which have no bound and may hold a password.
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
