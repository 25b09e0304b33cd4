package server

import (
	"context"
	"slices"
	"sync"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/channel"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources"
)

// catalog knows the types that are served, and who sees how much of each.
type catalog struct {
	state   state.CoreState
	secrets *redact.Redactor
	types   map[resource.Type]served

	// Encoding costs more than all else in a call, so the watchers of one change share it.
	mutex   sync.Mutex
	encoded map[edition]func() (*protobuf.Resource, error)
}

type served struct {
	namespace string
	sensitive bool
	// own is set for Keelson's types. What is a secret in another's is not known.
	own bool
}

// edition names one state of a resource, as some callers see it. Versions start over when a resource is made again.
type edition struct {
	kind, id, version string
	created           int64
	admin             bool
	secrets           uint64
}

func newCatalog(node Node, types []meta.ResourceWithRD) *catalog {
	c := &catalog{state: node.State, secrets: node.Secrets, types: map[resource.Type]served{}, encoded: map[edition]func() (*protobuf.Resource, error){}}

	for _, t := range types {
		definition := t.ResourceDefinition()
		c.types[definition.Type] = served{
			namespace: definition.DefaultNamespace, sensitive: definition.Sensitivity == meta.Sensitive,
			own: slices.ContainsFunc(resources.All(), func(own meta.ResourceWithRD) bool { return own.ResourceDefinition().Type == definition.Type }),
		}
	}

	return c
}

// view turns away unknown types and namespaces too: the state would keep a history for each for good.
func (c *catalog) view(who caller, namespace, kind string) (*view, error) {
	t, known := c.types[kind]
	if !known || t.namespace != namespace {
		return nil, status.Errorf(codes.InvalidArgument, "there is no type %.100q in the namespace %.100q; list the ResourceDefinitions", kind, namespace)
	}

	if t.sensitive {
		if err := who.needs(pki.Admin, "reading "+kind); err != nil {
			return nil, err
		}
	}

	return &view{CoreState: c.state, catalog: c, own: t.own, admin: who.role == pki.Admin}, nil
}

// view is the state as one call sees it. Its resources are ready for the wire.
type view struct {
	state.CoreState

	catalog    *catalog
	own, admin bool
	// drop ends a watch.
	drop func()
}

func (v *view) encode(r resource.Resource) (resource.Resource, error) {
	const kept = 64

	if r == nil || resource.IsTombstone(r) {
		return r, nil
	}

	c, md := v.catalog, r.Metadata()
	key := edition{md.Type(), md.ID(), md.Version().String(), md.Created().UnixNano(), v.admin, c.secrets.Generation()}

	c.mutex.Lock()

	encoded, known := c.encoded[key]
	if !known {
		encoded = sync.OnceValues(func() (*protobuf.Resource, error) {
			if v.own {
				return protobuf.FromResource(c.secrets.Resource(r, v.admin))
			}

			return protobuf.FromResource(r)
		})

		if len(c.encoded) >= kept {
			clear(c.encoded)
		}

		c.encoded[key] = encoded
	}

	c.mutex.Unlock()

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
	return v.CoreState.Watch(ctx, pointer, relay(ctx, to, v.event, v.drop), options...)
}

func (v *view) WatchKind(ctx context.Context, kind resource.Kind, to chan<- state.Event, options ...state.WatchKindOption) error {
	return v.CoreState.WatchKind(ctx, kind, relay(ctx, to, v.event, v.drop), options...)
}

func (v *view) WatchKindAggregated(ctx context.Context, kind resource.Kind, to chan<- []state.Event, options ...state.WatchKindOption) error {
	return v.CoreState.WatchKindAggregated(ctx, kind, relay(ctx, to, v.events, v.drop), options...)
}

// event also reports whether this is the watch's last.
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

// relay returns a channel whose items are converted and passed on, up to the last.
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
