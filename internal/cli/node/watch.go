package node

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/pkg/client"
)

const (
	retryWatch = 250 * time.Millisecond
	// recreateGrace is how long a restarted agent has to recreate a resource before it is reported as destroyed.
	recreateGrace = 5 * time.Second
)

// watcher prints one node's changes. After a reconnect, it prints what changed in the meantime.
type watcher struct {
	query

	// shown has the last printed version of each resource. unconfirmed has those not seen since a reconnect.
	shown       map[resource.ID]resource.Resource
	unconfirmed sets.Set[resource.ID]
}

func (q query) watchAll(ctx context.Context, peers []peer) error {
	return each(ctx, q.out.Term, peers, func(i int, agent *client.Client) error {
		q, err := q.forPeer(ctx, agent, peers, i)
		if err == nil {
			err = (&watcher{query: q, shown: map[resource.ID]resource.Resource{}}).run(ctx, peers[i], agent)
		}

		// An interrupt is the normal way to end a watch.
		if ctx.Err() != nil {
			err = nil
		}

		return err
	})
}

// errBroken means that an established watch was disconnected.
var errBroken = errors.New("the watch broke")

func (w *watcher) run(ctx context.Context, p peer, agent *client.Client) error {
	for {
		switch err := w.follow(ctx, agent.State()); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errBroken):
			w.out.Notef("The watch on %s broke; reconnecting.", p.address)
		case status.Code(err) != codes.Unavailable:
			return err
		default:
			if err, permanent := errors.AsType[certificateError](p.translate(ctx, agent, err)); permanent {
				return err
			}
		}

		clock.Sleep(ctx, retryWatch)
	}
}

func (w *watcher) follow(ctx context.Context, st state.State) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	events := make(chan state.Event)
	if err := st.WatchKind(ctx, w.kind(), events, state.WithBootstrapContents(true)); err != nil {
		return err
	}

	w.unconfirmed = sets.KeySet(w.shown)

	var (
		// The initial resources are printed together, so that their columns line up.
		pending []item
		overdue <-chan time.Time
	)

	for {
		select {
		case <-ctx.Done():
			return nil
		case <-overdue:
			for _, id := range sets.List(w.unconfirmed) {
				pending = append(pending, w.record(state.Event{Type: state.Destroyed, Resource: w.shown[id]})...)
			}
		case event := <-events:
			switch event.Type {
			case state.Errored:
				return errors.Join(errBroken, w.out.print(w.definition, pending...))
			case state.Bootstrapped:
				overdue, pending = time.After(recreateGrace), sortNumericIDs(pending)
			default:
				pending = append(pending, w.record(event)...)
			}
		}

		if overdue != nil {
			if err := w.out.print(w.definition, pending...); err != nil {
				return err
			}

			pending = nil
		}
	}
}

// record returns the item to print for an event, if any. As in kubectl, a resource whose labels
// no longer match is reported as destroyed.
func (w *watcher) record(event state.Event) []item {
	if event.Type == state.Noop {
		return nil
	}

	r, id := event.Resource, event.Resource.Metadata().ID()
	before, resumed := w.shown[id], w.unconfirmed.Has(id)
	delete(w.unconfirmed, id)

	if event.Type == state.Destroyed || !w.matches(r) {
		delete(w.shown, id)

		if before == nil {
			return nil
		}

		return []item{{r, w.node, "destroyed"}}
	}

	w.shown[id] = r

	switch {
	case before == nil:
		return []item{{r, w.node, "created"}}
	case resumed && reflect.DeepEqual(before.Spec(), r.Spec()) && before.Metadata().Labels().Equal(*r.Metadata().Labels()):
		return nil
	default:
		return []item{{r, w.node, "updated"}}
	}
}
