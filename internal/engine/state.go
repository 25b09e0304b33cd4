package engine

import (
	"context"
	"slices"
	"strconv"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/channel"

	"github.com/keelson-project/keelson/resources/config"
)

// Resyncing wraps the state for a controller runtime without a cache. COSI stops when one of its
// watches overflows the event history, and a node's pods can change fast enough for that. Here
// such a watch restarts, and reports every resource that exists or was deleted in the meantime.
func Resyncing(st state.CoreState) state.State { return state.WrapCore(resyncing{st}) }

type resyncing struct{ state.CoreState }

func (r resyncing) WatchKindAggregated(ctx context.Context, kind resource.Kind, out chan<- []state.Event, _ ...state.WatchKindOption) error {
	in, known := make(chan []state.Event), map[resource.ID]resource.Resource{}
	open := func() error { return r.CoreState.WatchKindAggregated(ctx, kind, in, state.WithBootstrapContents(true)) }

	if err := open(); err != nil {
		return err
	}

	go func() {
		for {
			var events []state.Event

			select {
			case <-ctx.Done():
				return
			case events = <-in:
			}

			switch last := len(events) - 1; events[last].Type {
			case state.Errored:
				if open() == nil {
					continue
				}
			case state.Bootstrapped:
				events = withDeletions(events[:last], known)
			}

			if remember(events, known); !channel.SendWithContext(ctx, out, events) {
				return
			}
		}
	}()

	return nil
}

func withDeletions(present []state.Event, known map[resource.ID]resource.Resource) []state.Event {
	for _, event := range present {
		delete(known, event.Resource.Metadata().ID())
	}

	events := slices.Clip(present)
	for _, gone := range known {
		events = append(events, state.Event{Type: state.Destroyed, Resource: gone})
	}

	return events
}

func remember(events []state.Event, known map[resource.ID]resource.Resource) {
	for _, event := range events {
		switch event.Type {
		case state.Created, state.Updated:
			known[event.Resource.Metadata().ID()] = event.Resource
		case state.Destroyed:
			delete(known, event.Resource.Metadata().ID())
		}
	}
}

// RevisionOf returns the revision that a resource was derived from, or 0.
func RevisionOf(r resource.Resource) uint64 {
	stamp, _ := r.Metadata().Annotations().Get(config.RevisionAnnotation)
	revision, _ := strconv.ParseUint(stamp, 10, 64)

	return revision
}

// Stamp marks a resource as derived from a revision.
func Stamp(r resource.Resource, revision uint64) {
	if revision == 0 {
		r.Metadata().Annotations().Delete(config.RevisionAnnotation)
	} else {
		r.Metadata().Annotations().Set(config.RevisionAnnotation, strconv.FormatUint(revision, 10))
	}
}
