package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/pkg/reconcile"
)

// supervise is the work of the state running.
func (m *lifecycle) supervise(ctx context.Context, step *reconcile.Step) (err error) {
	m.kubelet.logErr = cmp.Or(m.kubelet.logErr, m.log.Check())
	if m.kubelet.logErr != nil {
		step.Warn(fmt.Sprintf("the kubelet's output is being lost (%v); fix that, then run `keelson service restart`", m.kubelet.logErr))
	}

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
	case m.kubelet.hadCertificate && m.files.tree.CanJoin(desired, time.Now()):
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
