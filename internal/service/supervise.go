package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// supervise is the work of the state running.
func (m *lifecycle) supervise(ctx context.Context, p *pass) (err error) {
	m.kubelet.logErr = cmp.Or(m.kubelet.logErr, m.log.Check())
	if m.kubelet.logErr != nil {
		p.warn(fmt.Sprintf("the kubelet's output is being lost (%v); fix that, then run `keelson service restart`", m.kubelet.logErr))
	}

	if m.desired.Launch != nil && !m.store.Paused() {
		if m.kubelet.runs(m.desired.Launch) {
			err = m.maintain(p)
		} else {
			err = m.replace(ctx, p)
		}
	}

	if m.state != running {
		return err
	}

	return cmp.Or(err, m.checkHealth(ctx, p))
}

// maintain repairs the files of a kubelet that runs the desired launch, and restarts it if they require that.
func (m *lifecycle) maintain(p *pass) error {
	desired := m.desired.Launch
	restart, err := m.files.sync(p, desired)

	// A kubelet bootstraps a new certificate only when it starts.
	switch expires := m.files.credentials(desired).ClientExpires; {
	case expires.After(m.kubelet.Info().Started) && expires.Before(time.Now()):
		restart = cmp.Or(restart, "its client certificate expired")
	case !expires.IsZero():
		m.kubelet.hadCertificate = true
	case m.kubelet.hadCertificate && m.files.tree.CanJoin(desired, time.Now()):
		restart = cmp.Or(restart, "its client certificate was removed")
	}

	if restart != "" {
		m.stop(p, restartNeeded, errors.New(restart))
	} else {
		m.current = desired
	}

	return err
}

// replace stops an outdated kubelet once the desired launch is ready to start. Until then it repairs the old one's files.
func (m *lifecycle) replace(ctx context.Context, p *pass) error {
	err := m.fallback.startErr
	if !time.Now().Before(m.fallback.retryAt) {
		err = m.checkReady(ctx, m.desired.Launch)
	}

	if err == nil {
		if _, err = m.files.sync(p, m.desired.Launch); err == nil {
			m.stop(p, restartNeeded, errors.New("its spec changed"))
		}

		return err
	}

	p.requeue(pollInterval)

	if m.current != nil && m.kubelet.runs(m.current) {
		if _, err := m.files.sync(p, m.current); err != nil {
			p.warn(err.Error())
		}
	}

	return err
}

// checkHealth returns what is wrong with the running kubelet, and stops one that stays unhealthy.
func (m *lifecycle) checkHealth(ctx context.Context, p *pass) error {
	if m.current == nil {
		return nil // it was reattached, and no spec says yet where it listens
	}

	health, uptime := &m.kubelet.health, time.Since(m.kubelet.Info().Started)
	p.requeue(health.probe(ctx, m.current.HealthAddress()))

	switch timeout := health.timedOut(); {
	case timeout != nil && !m.store.Paused():
		m.stop(p, restartNeeded, timeout)

		return nil
	case m.backoff.failures > 1 && uptime < healthInterval:
		return m.backoff.err() // a kubelet answers the probe before it runs the startup checks that make it crash
	case !health.healthy && health.everHealthy:
		return reason.With(reason.KubeletUnhealthy, fmt.Errorf("the kubelet is unhealthy: %w", health.lastErr))
	case !health.healthy:
		return reason.With(reason.KubeletStarting, reconcile.Waiting("the kubelet to become healthy"))
	}

	err := checkCertificates(m.current, m.files.credentials(m.current), func() (reason.Code, string) {
		return requestFailure(m.log.Recent(m.kubelet.logOffset))
	})
	if err != nil {
		p.requeue(min(max(uptime/10, 100*time.Millisecond), healthInterval))
	}

	return err
}
