package server

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

// The limits, which docs/api.md states.
const (
	// Only an admin has a config to send.
	maxAdminRequest = 16 << 20
	maxRequest      = 16 << 10
	maxHeaders      = 16 << 10

	// These are for each client. All who are not admins also share twice as much between them.
	maxCalls       = 1024
	maxConnections = 64

	maxHandshakes    = 128
	handshakeTimeout = 10 * time.Second
	// maxReports is how many Status and Explain calls are worked on at a time: each reads the whole config.
	maxReports = 2
	// maxRefusalsLogged is for each minute.
	maxRefusalsLogged = 60
)

// quota counts what each client holds open. Admins are left out of the sum, so that nobody can lock them out.
type quota struct {
	what string
	each int

	mutex        sync.Mutex
	held         map[client]int
	shared, open int
}

type client struct {
	name string
	role pki.Role
}

func newQuota(what string, each int) *quota {
	return &quota{what: what, each: each, held: map[client]int{}}
}

func (q *quota) enter(who caller) (leave func(), err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()

	key := client{who.name, who.role}

	switch {
	case q.held[key] >= q.each:
		return nil, status.Errorf(codes.ResourceExhausted, "%q has %d open %s, which is the limit for one client; end some", who.name, q.each, q.what)
	case who.role != pki.Admin && q.shared >= 2*q.each:
		return nil, status.Errorf(codes.ResourceExhausted, "there are %d open %s, which is the limit for all but admins; try again later", q.shared, q.what)
	}

	q.add(key, 1)

	return func() {
		q.mutex.Lock()
		defer q.mutex.Unlock()

		q.add(key, -1)
	}, nil
}

func (q *quota) add(key client, change int) {
	if q.held[key] += change; q.held[key] == 0 {
		delete(q.held, key)
	}

	if key.role != pki.Admin {
		q.shared += change
	}

	q.open += change
}

func (q *quota) count() int {
	q.mutex.Lock()
	defer q.mutex.Unlock()

	return q.open
}

// turns are the places for reports that are being made. Admins have their own, so as not to queue behind a crowd.
type turns struct{ admins, others chan struct{} }

func newTurns() turns {
	return turns{admins: make(chan struct{}, maxReports), others: make(chan struct{}, maxReports)}
}

func (t turns) take(ctx context.Context) (done func(), err error) {
	places := t.others
	if callerOf(ctx).role == pki.Admin {
		places = t.admins
	}

	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}
