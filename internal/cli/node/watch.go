package node

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/pkg/client"
)

const (
	retryWatch = 250 * time.Millisecond
	// comeBack is how long an agent that has restarted gets to make a resource again, before that counts as destroyed.
	comeBack = 5 * time.Second
)

// watcher shows one node's changes. Across a break in the connection, it shows what has changed meanwhile.
type watcher struct {
	query

	// shown holds what the user last saw of each resource, and unconfirmed those not seen since a break.
	shown       map[resource.ID]resource.Resource
	unconfirmed map[resource.ID]bool
}

func (q query) watchAll(ctx context.Context, peers []peer) error {
	return each(ctx, q.out.Term, peers, func(i int, agent *client.Client) error {
		q, err := q.on(ctx, agent, peers, i)
		if err == nil {
			err = (&watcher{query: q, shown: map[resource.ID]resource.Resource{}}).run(ctx, peers[i], agent)
		}

		// An interrupt is how a watch ends.
		if ctx.Err() != nil {
			err = nil
		}

		return err
	})
}

// errBroken marks the end of a watch that had begun.
var errBroken = errors.New("the watch broke")

func (w *watcher) run(ctx context.Context, p peer, agent *client.Client) error {
	for {
		switch err := w.follow(ctx, agent.State()); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errBroken):
			w.out.Notef("The watch on %s broke; it goes on once that answers.", p.address)
		case status.Code(err) != codes.Unavailable:
			return err
		default:
			if err, lasting := errors.AsType[certificateError](p.explain(ctx, agent, err)); lasting {
				return err
			}
		}

		select {
		case <-ctx.Done():
		case <-time.After(retryWatch):
		}
	}
}

func (w *watcher) follow(ctx context.Context, st state.State) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	events := make(chan state.Event)
	if err := st.WatchKind(ctx, w.kind(), events, state.WithBootstrapContents(true)); err != nil {
		return err
	}

	w.unconfirmed = map[resource.ID]bool{}
	for id := range w.shown {
		w.unconfirmed[id] = true
	}

	var (
		// What is there at the start is printed together, so that its columns line up.
		pending []item
		overdue <-chan time.Time
	)

	for {
		select {
		case <-ctx.Done():
			return nil
		case <-overdue:
			for _, id := range slices.Sorted(maps.Keys(w.unconfirmed)) {
				pending = append(pending, w.take(state.Event{Type: state.Destroyed, Resource: w.shown[id]})...)
			}
		case event := <-events:
			switch event.Type {
			case state.Errored:
				return errors.Join(errBroken, w.out.print(w.definition, pending...))
			case state.Bootstrapped:
				overdue, pending = time.After(comeBack), inOrder(pending)
			default:
				pending = append(pending, w.take(event)...)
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

// take returns what an event is to the user, if anything. As in kubectl, a resource whose labels
// cease to match has gone.
func (w *watcher) take(event state.Event) []item {
	if event.Type == state.Noop {
		return nil
	}

	r, id := event.Resource, event.Resource.Metadata().ID()
	before, resumed := w.shown[id], w.unconfirmed[id]
	delete(w.unconfirmed, id)

	if event.Type == state.Destroyed || !w.matches(r) {
		if delete(w.shown, id); before == nil {
			return nil
		}

		return []item{{r, w.node, "destroyed"}}
	}

	switch w.shown[id] = r; {
	case before == nil:
		return []item{{r, w.node, "created"}}
	case resumed && reflect.DeepEqual(before.Spec(), r.Spec()) && before.Metadata().Labels().Equal(*r.Metadata().Labels()):
		return nil
	default:
		return []item{{r, w.node, "updated"}}
	}
}
