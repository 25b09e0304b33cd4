package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

const (
	// A healthy kubelet is probed, and its files are checked, this often.
	healthInterval = 5 * time.Second
	// A kubelet is replaced when it has not answered for this long. A busy node can stall one for a
	// while, and a new one may be slow to come up.
	unhealthyLimit = 20 * time.Second
	startLimit     = 2 * time.Minute
)

type health struct {
	healthy, everHealthy bool
	// since is when it was last seen healthy, or first seen at all.
	since     time.Time
	nextProbe time.Time
	cause     error
}

// interval is short just after a start, so that the Service shows health without delay.
func (h *health) interval() time.Duration {
	if h.healthy {
		return healthInterval
	}

	return min(max(time.Since(h.since)/10, 20*time.Millisecond), time.Second)
}

// checkHealth returns what is wrong with the running kubelet, and stops one that stays unhealthy.
func (s *Supervisor) checkHealth(ctx context.Context, step *reconcile.Step) error {
	if s.current == nil {
		return nil // adopted, and there is no spec yet to say where it listens
	}

	h := &s.run.health

	if !time.Now().Before(h.nextProbe) {
		if h.cause = nil; s.current.HealthAddress() != "" {
			h.cause = s.Probes.Health(ctx, s.current.HealthAddress())
		}

		if h.healthy = h.cause == nil; h.healthy {
			h.everHealthy, h.since = true, time.Now()
		}

		h.nextProbe = time.Now().Add(h.interval())
	}

	step.After(time.Until(h.nextProbe))

	limit := startLimit
	if h.everHealthy {
		limit = unhealthyLimit
	}

	switch {
	case !h.healthy && time.Since(h.since) >= limit && !s.orders.Paused:
		s.stop(step, fmt.Sprintf("it was unhealthy for %s: %v", limit, h.cause))
		s.run.stopIsFailure = true

		return nil
	case s.failures > 1 && time.Since(s.run.Info().Started) < healthInterval:
		return s.crashing() // it answers before it has made the checks that it fails
	case !h.healthy && h.everHealthy:
		return reason.With(reason.KubeletUnhealthy, fmt.Errorf("the kubelet is unhealthy: %w", h.cause))
	case !h.healthy:
		return reason.With(reason.KubeletStarting, reconcile.Waiting("the kubelet to become healthy"))
	default:
		return s.checkCertificates(step)
	}
}

func (s *Supervisor) checkCertificates(step *reconcile.Step) error {
	if !s.current.Registers() {
		return nil
	}

	credentials := s.credentials(s.current)

	var err error

	switch expires := credentials.ClientExpires; {
	case expires.IsZero():
		err = reason.With(reason.CertificatePending, reconcile.Waiting("the cluster at %s to issue a client certificate%s", s.current.Secrets.Endpoint, s.bootstrapTrouble()))
	case expires.Before(time.Now()) && s.current.Secrets.BootstrapToken == "":
		err = reason.With(reason.CertificateExpired, reconcile.Waiting("a new token in cluster.token: the client certificate expired on %s", expires.Format(time.DateTime)))
	case expires.Before(time.Now()):
		err = reason.With(reason.CertificateExpired, reconcile.Waiting("a new client certificate, as the last expired on %s%s", expires.Format(time.DateTime), s.bootstrapTrouble()))
	case s.current.Settings.ServerTLSBootstrap && s.current.Settings.TLSCertFile == "" && credentials.ServingExpires.Before(time.Now()):
		err = reconcile.Waiting("a serving certificate: nobody has approved the request, so logs and exec fail; see `kubectl get csr` and `kubectl certificate approve`")
	}

	if err != nil {
		step.After(min(max(time.Since(s.run.Info().Started)/10, 100*time.Millisecond), healthInterval))
	}

	return err
}

// bootstrapTrouble quotes the kubelet on why its certificate request fails.
func (s *Supervisor) bootstrapTrouble() string {
	for _, entry := range slices.Backward(s.log.Recent(s.run.logOffset)) {
		if _, cause, ok := strings.Cut(entry.Text, "cannot create certificate signing request: "); ok {
			if cause, _, _ = strings.Cut(cause, " logger="); strings.Contains(cause, "Unauthorized") {
				return ": the cluster refuses the bootstrap token; put a new token in cluster.token"
			}

			return ": " + brief(cause)
		}
	}

	return ""
}
