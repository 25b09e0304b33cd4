package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// supervise is the work of the state running.
func (m *lifecycle) supervise(ctx context.Context, step *reconcile.Step) (err error) {
	m.kubelet.logErr = cmp.Or(m.kubelet.logErr, m.log.Check())
	if m.kubelet.logErr != nil {
		step.Warn(fmt.Sprintf("the kubelet's output is being lost (%v); fix that, then run `keelson service restart`", m.kubelet.logErr))
	}

	step.Warn(m.deps.Runner.Warnings(m.kubelet.Info())...)

	if m.desired.launch != nil && !m.store.Paused() {
		if m.kubelet.runs(m.desired.launch) {
			err = m.maintain(step)
		} else {
			err = m.replace(ctx, step)
		}
	}

	if m.state != running {
		return err
	}

	return cmp.Or(err, m.checkHealth(ctx, step))
}

// maintain repairs the files of a kubelet that runs the desired launch, and restarts it if they require that.
func (m *lifecycle) maintain(step *reconcile.Step) error {
	desired := m.desired.launch
	restart, err := m.files.sync(step, desired)

	// A kubelet bootstraps a new certificate only when it starts.
	switch expires := m.files.credentials(desired).ClientExpires; {
	case expires.After(m.kubelet.Info().Started) && expires.Before(time.Now()):
		restart = cmp.Or(restart, "its client certificate expired")
	case !expires.IsZero():
		m.kubelet.hadCertificate = true
	case m.kubelet.hadCertificate && m.deps.Files.CanJoin(desired, time.Now()):
		restart = cmp.Or(restart, "its client certificate was removed")
	}

	if restart != "" {
		m.stop(step, restartNeeded, errors.New(restart))
	} else {
		m.current = desired
	}

	return err
}

// replace stops an outdated kubelet once the desired launch is ready to start. Until then it repairs the old one's files.
func (m *lifecycle) replace(ctx context.Context, step *reconcile.Step) error {
	err := m.fallback.startErr
	if !time.Now().Before(m.fallback.retryAt) {
		err = m.checkReady(ctx, m.desired.launch)
	}

	if err == nil {
		if _, err = m.files.sync(step, m.desired.launch); err == nil {
			m.stop(step, restartNeeded, errors.New("its spec changed"))
		}

		return err
	}

	step.After(pollInterval)

	if m.current != nil && m.kubelet.runs(m.current) {
		if _, err := m.files.sync(step, m.current); err != nil {
			step.Warn(err.Error())
		}
	}

	return err
}

// checkHealth returns what is wrong with the running kubelet, and stops one that stays unhealthy.
func (m *lifecycle) checkHealth(ctx context.Context, step *reconcile.Step) error {
	if m.current == nil {
		return nil // it was reattached, and no spec says yet where it listens
	}

	health, uptime := &m.kubelet.health, time.Since(m.kubelet.Info().Started)
	lastHealthy := health.since
	step.After(health.probe(ctx, m.deps.Probes, m.current.HealthAddress(), m.kubelet.answerSlowdown(m.deps.Probes, clock.SlowdownOf(ctx))))

	if health.since.After(lastHealthy) {
		m.watchOOM()
	}

	switch timeout := health.timedOut(m.kubelet.slowdown(m.deps.Probes, clock.SlowdownOf(ctx))); {
	case timeout != nil && !m.store.Paused():
		m.stop(step, restartNeeded, timeout)

		return nil
	case m.backoff.failures > 1 && (uptime < healthInterval || !health.everHealthy):
		return m.backoff.err() // a kubelet answers the probe before it runs the startup checks that make it crash
	case !health.healthy && health.everHealthy:
		return reason.With(reason.KubeletUnhealthy, fmt.Errorf("the kubelet is unhealthy: %w", health.lastErr))
	case !health.healthy:
		return reason.With(reason.KubeletStarting, reconcile.Waiting("the kubelet to become healthy"))
	}

	err := m.checkCertificates(m.current)
	if err != nil {
		step.After(min(max(uptime/10, 100*time.Millisecond), healthInterval))
	}

	return err
}

// checkCertificates returns which certificate a healthy kubelet is still waiting for.
func (m *lifecycle) checkCertificates(l *launch.Launch) error {
	credentials := m.files.credentials(l)

	switch expires := credentials.ClientExpires; {
	case !l.Registers():
		return nil
	case expires.IsZero():
		code, detail := requestFailure(m.log.Recent(m.kubelet.logOffset))

		return reason.With(code, reconcile.Waiting("the cluster at %s to issue a client certificate%s", l.Secrets.Endpoint, detail))
	case expires.Before(time.Now()) && l.Secrets.BootstrapToken == "":
		return reason.With(reason.CertificateExpired, reconcile.Waiting("a new token in cluster.token: the client certificate expired on %s; run `keelson join` with a new token", expires.Format(time.DateTime)))
	case expires.Before(time.Now()):
		_, detail := requestFailure(m.log.Recent(m.kubelet.logOffset))

		return reason.With(reason.CertificateExpired, reconcile.Waiting("a new client certificate, as the last one expired on %s%s", expires.Format(time.DateTime), detail))
	case l.Settings.ServerTLSBootstrap && l.Settings.TLSCertFile == "" && credentials.ServingExpires.Before(time.Now()):
		return reconcile.Waiting("a serving certificate: the request has not been approved, so logs and exec fail; see `kubectl get csr` and `kubectl certificate approve`")
	default:
		return nil
	}
}

// requestFailure finds in the kubelet's log why its last certificate request failed. The detail is empty or starts with a colon.
func requestFailure(log []logformat.Entry) (code reason.Code, detail string) {
	for _, entry := range slices.Backward(log) {
		_, cause, found := strings.Cut(entry.Text, "cannot create certificate signing request: ")

		switch cause, _, _ = strings.Cut(cause, " logger="); {
		case !found:
		case strings.Contains(cause, "Unauthorized"):
			return reason.CertificateRefused, ": the cluster refuses the bootstrap token; put a new token in cluster.token"
		case strings.HasPrefix(cause, "Post "): // net/http's prefix for a request that got no response
			return reason.CertificatePending, ": " + truncate(cause)
		default:
			return reason.CertificateRefused, ": " + truncate(cause)
		}
	}

	return reason.CertificatePending, ""
}
