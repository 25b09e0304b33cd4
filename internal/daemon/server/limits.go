package server

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

// The limits, which are documented in docs/api.md.
const (
	maxAdminRequest = 16 << 20 // only admins send configs
	maxRequest      = 16 << 10
	maxHeaders      = 16 << 10

	// These are per client. All non-admin clients together are limited to twice as many.
	maxCalls       = 1024
	maxConnections = 64

	maxHandshakes    = 128
	handshakeTimeout = 10 * time.Second
	// maxReports limits concurrent Status and Explain calls, each of which reads the whole config.
	maxReports           = 2
	maxRefusalsPerMinute = 60
)

// quota counts each client's open calls or connections. Admins are exempt from the shared limit,
// so that other clients cannot lock them out.
type quota struct {
	resource  string
	perClient int

	mutex            sync.Mutex
	open             map[client]int
	nonAdmins, total int
}

type client struct {
	name string
	role pki.Role
}

func newQuota(resource string, perClient int) *quota {
	return &quota{resource: resource, perClient: perClient, open: map[client]int{}}
}

func (q *quota) acquire(who caller) (release func(), err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()

	key := client{who.name, who.role}

	switch {
	case q.open[key] >= q.perClient:
		return nil, status.Errorf(codes.ResourceExhausted, "%q has %d open %s, which is the limit for one client; close some", who.name, q.perClient, q.resource)
	case who.role != pki.Admin && q.nonAdmins >= 2*q.perClient:
		return nil, status.Errorf(codes.ResourceExhausted, "there are %d open %s, which is the limit for non-admin clients; try again later", q.nonAdmins, q.resource)
	}

	q.add(key, 1)

	return func() {
		q.mutex.Lock()
		defer q.mutex.Unlock()

		q.add(key, -1)
	}, nil
}

func (q *quota) add(key client, delta int) {
	q.total += delta
	q.open[key] += delta

	if q.open[key] == 0 {
		delete(q.open, key)
	}

	if key.role != pki.Admin {
		q.nonAdmins += delta
	}
}

func (q *quota) count() int {
	q.mutex.Lock()
	defer q.mutex.Unlock()

	return q.total
}

// reportLimiter enforces maxReports. Admins have their own semaphore, so they never queue behind other clients.
type reportLimiter struct{ admins, others chan struct{} }

func newReportLimiter() reportLimiter {
	return reportLimiter{admins: make(chan struct{}, maxReports), others: make(chan struct{}, maxReports)}
}

func (l reportLimiter) acquire(ctx context.Context) (release func(), err error) {
	semaphore := l.others
	if callerOf(ctx).role == pki.Admin {
		semaphore = l.admins
	}

	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// rateLimitedCore drops log entries beyond maxRefusalsPerMinute. zap's sampler would use half a megabyte.
type rateLimitedCore struct {
	zapcore.Core

	mutex       sync.Mutex
	windowStart time.Time
	count       int
}

func (r *rateLimitedCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	if entry.Time.Sub(r.windowStart) > time.Minute {
		r.windowStart, r.count = entry.Time, 0
	}

	r.count++
	if r.count > maxRefusalsPerMinute {
		return checked
	}

	return r.Core.Check(entry, checked)
}
