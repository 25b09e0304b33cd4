package metrics

import (
	"context"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// gauges collects metrics from the state. A missing value, such as a serving certificate, has no series.
type gauges struct{ Sources }

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(metrics chan<- prometheus.Metric) {
	ctx, to := context.Background(), scrape(metrics)

	to.gauge("build_info", "The agent's version.", 1, prometheus.Labels{"version": version.String()})
	to.gauge("api_open_calls", "Number of API calls in progress, including watches.", float64(g.OpenCalls()), nil)

	if health := g.Health(); health.Reason != "" {
		to.gauge("node_healthy", "Whether the node is healthy, as in its condition KeelsonHealthy.", number(health.Healthy()), nil)

		// The reason has its own series, so that a new cause does not interrupt that of node_healthy.
		if !health.Healthy() {
			to.gauge("node_problem", "1 for the root cause of an unhealthy node.", 1, prometheus.Labels{"reason": health.Reason})
		}
	}

	if g.TLS != nil {
		expires, _ := g.TLS.Check()
		to.expiry("api", expires)
	}

	if active, err := safe.StateGetByID[*config.MachineConfig](ctx, g.State, config.MachineConfigID); err == nil {
		to.gauge("config_revision", "The number of the active revision.", float64(engine.RevisionOf(active)), nil)
	}

	if service, err := safe.StateGetByID[*runtime.Service](ctx, g.State, runtime.KubeletServiceID); err == nil {
		spec := service.TypedSpec()
		to.gauge("kubelet_healthy", "Whether the kubelet is running and passed its last health probe.", number(spec.Healthy), nil)
		to.gauge("paused", "Whether the node is paused.", number(spec.Paused), nil)
		to.add(prometheus.CounterValue, "kubelet_restarts_total", "Restarts of the kubelet, for any reason.", float64(spec.Restarts), nil)
		to.add(prometheus.CounterValue, "kubelet_failures_total", "Crashes, failed starts and restarts for failed health probes of the kubelet.", float64(spec.TotalFailures), nil)
		to.expiry("kubelet-client", spec.ClientCertificateExpires)
		to.expiry("kubelet-serving", spec.ServingCertificateExpires)
	}

	if node, err := safe.StateGetByID[*k8s.NodeStatus](ctx, g.State, k8s.NodeStatusID); err == nil {
		to.gauge("node_ready", "Whether the Node's last known state is Ready.", number(node.TypedSpec().Ready), nil)
		to.gauge("node_stale", "Whether the Node's state may be out of date, because the agent is not connected to the API server.", number(node.TypedSpec().Stale), nil)
	}

	statuses, _ := safe.StateListAll[*runtime.ControllerStatus](ctx, g.State)

	for status := range statuses.All() {
		for _, state := range []runtime.ControllerState{runtime.ControllerReady, runtime.ControllerWaiting, runtime.ControllerInvalid, runtime.ControllerFailed} {
			to.gauge("controller_state", "1 for a controller's current state, 0 for its other states.", number(status.TypedSpec().State == state),
				prometheus.Labels{"controller": status.Metadata().ID(), "state": string(state)})
		}
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) expiry(certificate string, expires time.Time) {
	if !expires.IsZero() {
		s.gauge("certificate_expiry_timestamp_seconds", "Expiry time of a certificate, in seconds since the Unix epoch.", float64(expires.Unix()), prometheus.Labels{"certificate": certificate})
	}
}

func (s scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s scrape) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(namespace+"_"+name, help, nil, labels), kind, value); err == nil {
		s <- metric
	}
}

func number(is bool) float64 {
	if is {
		return 1
	}

	return 0
}
