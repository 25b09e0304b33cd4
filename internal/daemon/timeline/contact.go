package timeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/resources/host"
)

// contact records each loss of contact once, and its end.
type contact struct {
	log            *eventlog.Log
	lost, regained eventlog.Reason
	// lostAt is zero while there is contact.
	lostAt time.Time
}

// newContact continues an outage that the previous agent has recorded.
func newContact(log *eventlog.Log, lost, regained eventlog.Reason) *contact {
	c := &contact{log: log, lost: lost, regained: regained}
	if last := log.Last(lost, regained); last.Reason == lost {
		c.lostAt = last.Time
	}

	return c
}

func (c *contact) down(message string) {
	if c.lostAt.IsZero() {
		c.lostAt = time.Now()
		c.log.Record(eventlog.Event{Severity: eventlog.Warning, Reason: c.lost, Message: message})
	}
}

func (c *contact) up(peer string) {
	if !c.lostAt.IsZero() {
		c.log.Record(eventlog.Event{Reason: c.regained, Message: fmt.Sprintf("%s answers again, after %s", peer, max(time.Since(c.lostAt), 0).Round(time.Second))})
		c.lostAt = time.Time{}
	}
}

// WatchAPIServer runs until ctx ends. A node without a credential has not tried, so it has not lost contact.
func WatchAPIServer(ctx context.Context, log *eventlog.Log, cluster *nodeclient.Cluster) error {
	c := newContact(log, eventlog.APIServerUnreachable, eventlog.APIServerReachable)

	// The first error says only that a watch broke. If the retry fails too, its error has the cause.
	var first error

	return cluster.Watch(ctx, func() {
		switch s := cluster.Snapshot(); {
		case s.Live:
			first = nil

			c.up("the API server at " + s.Endpoint)
		case !s.HasClient() || s.Err == nil:
		case first == nil:
			first = s.Err
		case !errors.Is(s.Err, first):
			c.down("no contact with " + s.Err.Error())
		}
	})
}

// WatchRuntime follows the containerd of the HostProfile until ctx ends.
func WatchRuntime(ctx context.Context, log *eventlog.Log, st state.State) error {
	c := newContact(log, eventlog.RuntimeUnavailable, eventlog.RuntimeAvailable)

	for endpoint := ""; ctx.Err() == nil; {
		var watcher errgroup.Group

		watching, cancel := context.WithCancel(ctx)

		if watched := endpoint; watched != "" {
			watcher.Go(func() error {
				return cri.WatchConnection(watching, watched, func(connected bool) {
					if connected {
						c.up("containerd at " + watched)
					} else {
						c.down("no contact with containerd at " + watched)
					}
				})
			})
		}

		// After an error, which means that the watch fell behind, the loop starts another.
		_, _ = st.WatchFor(ctx, host.NewHostProfile(host.HostProfileSpec{}).Metadata(), state.WithEventTypes(state.Created, state.Updated),
			state.WithCondition(func(r resource.Resource) (changed bool, _ error) {
				if profile, ok := r.(*host.HostProfile); ok && profile.TypedSpec().RuntimeEndpoint != endpoint {
					endpoint, changed = profile.TypedSpec().RuntimeEndpoint, true
				}

				return changed, nil
			}))

		cancel()

		_ = watcher.Wait() // the supervisor reports an invalid endpoint
	}

	return nil
}
