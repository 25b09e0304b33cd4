package server

import (
	"context"
	"maps"
	"sync"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/channel"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

// view also rejects unknown types and namespaces, because the state would keep a history for each forever.
func (s *stateService) view(who caller, namespace, kind string) (*view, error) {
	t, known := s.types[kind]
	if !known || t.namespace != namespace {
		return nil, status.Errorf(codes.InvalidArgument, "unknown type %.100q in the namespace %.100q; list the ResourceDefinitions", kind, namespace)
	}

	if t.sensitive {
		if err := who.require(pki.Admin, "reading "+kind); err != nil {
			return nil, err
		}
	}

	return &view{CoreState: s.state, service: s, builtin: t.builtin, admin: who.role == pki.Admin}, nil
}

// view is the state as one caller may see it. It returns redacted, encoded resources.
type view struct {
	state.CoreState

	service        *stateService
	builtin, admin bool
	cancelWatch    func()
}

// cacheKey identifies one encoding of a resource. It includes the creation time because versions
// restart when a resource is recreated.
type cacheKey struct {
	kind, id string
	version  uint64
	created  int64
	admin    bool
	secrets  uint64
}

func (v *view) encode(r resource.Resource) (resource.Resource, error) {
	const maxCached = 64

	if r == nil || resource.IsTombstone(r) {
		return r, nil
	}

	s, md := v.service, r.Metadata()
	key := cacheKey{md.Type(), md.ID(), md.Version().Value(), md.Created().UnixNano(), v.admin, s.secrets.Generation()}

	s.mutex.Lock()

	encoded, known := s.encoded[key]
	if !known {
		encoded = sync.OnceValues(func() (*protobuf.Resource, error) {
			if v.builtin {
				return protobuf.FromResource(s.secrets.Resource(r, v.admin))
			}

			return protobuf.FromResource(r)
		})

		// One version of a large config takes megabytes. The last but one is kept for the watchers that are just behind.
		maps.DeleteFunc(s.encoded, func(old cacheKey, _ func() (*protobuf.Resource, error)) bool {
			return old.secrets != key.secrets || old.kind == key.kind && old.id == key.id && old.version+1 < key.version
		})

		if len(s.encoded) >= maxCached {
			clear(s.encoded)
		}

		s.encoded[key] = encoded
	}

	s.mutex.Unlock()

	return encoded()
}

func (v *view) Get(ctx context.Context, pointer resource.Pointer, options ...state.GetOption) (resource.Resource, error) {
	found, err := v.CoreState.Get(ctx, pointer, options...)
	if err != nil {
		return nil, err
	}

	return v.encode(found)
}

func (v *view) List(ctx context.Context, kind resource.Kind, options ...state.ListOption) (resource.List, error) {
	list, err := v.CoreState.List(ctx, kind, options...)

	for i := 0; err == nil && i < len(list.Items); i++ {
		list.Items[i], err = v.encode(list.Items[i])
	}

	return list, err
}

func (v *view) Watch(ctx context.Context, pointer resource.Pointer, to chan<- state.Event, options ...state.WatchOption) error {
	return v.CoreState.Watch(ctx, pointer, relay(ctx, to, v.event, v.cancelWatch), options...)
}

func (v *view) WatchKind(ctx context.Context, kind resource.Kind, to chan<- state.Event, options ...state.WatchKindOption) error {
	return v.CoreState.WatchKind(ctx, kind, relay(ctx, to, v.event, v.cancelWatch), options...)
}

func (v *view) WatchKindAggregated(ctx context.Context, kind resource.Kind, to chan<- []state.Event, options ...state.WatchKindOption) error {
	return v.CoreState.WatchKindAggregated(ctx, kind, relay(ctx, to, v.events, v.cancelWatch), options...)
}

// event encodes an event, and reports whether it ends the watch.
func (v *view) event(event state.Event) (state.Event, bool) {
	var err error

	if event.Resource, err = v.encode(event.Resource); err == nil {
		event.Old, err = v.encode(event.Old)
	}

	if err != nil {
		event = state.Event{Type: state.Errored, Error: err}
	}

	return event, event.Type == state.Errored
}

func (v *view) events(events []state.Event) ([]state.Event, bool) {
	encoded := make([]state.Event, len(events))

	for i := range events {
		var last bool
		if encoded[i], last = v.event(events[i]); last {
			return encoded[:i+1], true
		}
	}

	return encoded, false
}

// relay returns a channel whose items are converted and forwarded. It calls done after the last one.
func relay[T any](ctx context.Context, to chan<- T, convert func(T) (T, bool), done func()) chan<- T {
	from := make(chan T)

	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case item := <-from:
				if item, last := convert(item); !channel.SendWithContext(ctx, to, item) || last {
					done()

					return
				}
			}
		}
	}()

	return from
}
