package engine

import (
	"context"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/impl/namespaced"

	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// NewState makes the in-memory state that controllers work on. Each type's history is a ring buffer that keeps old
// versions in memory, and a watcher that falls further behind than that is dropped.
func NewState() state.CoreState {
	withHistory := func(size int) state.CoreState {
		return namespaced.NewState(func(namespace resource.Namespace) state.CoreState {
			return inmem.NewStateWithOptions(inmem.WithHistoryInitialCapacity(min(size, 8)), inmem.WithHistoryMaxCapacity(size), inmem.WithHistoryGap(1))(namespace)
		})
	}

	return &byHistory{large: withHistory(4), single: withHistory(32), other: withHistory(256)}
}

// byHistory gives each type a history that fits its largest burst of writes.
type byHistory struct{ large, single, other state.CoreState }

func (h *byHistory) of(kind resource.Kind) state.CoreState {
	switch kind.Type() {
	case config.MachineConfigType, k8s.KubeletConfigType, k8s.KubeletSpecType:
		// Each version may be as large as the config, and a change writes one or two.
		return h.large
	case k8s.KubeletSecretsType, k8s.NodenameType, k8s.NodeIPConfigType, k8s.NodeIPType, k8s.NodeStatusType,
		host.HostnameType, host.HostAddressType, host.HostCapacityType, host.HostProfileType, runtime.ServiceType:
		// There is one resource of each.
		return h.single
	default:
		// All of a node's pods may change at once, and so may the resources of a hosted controller.
		return h.other
	}
}

func (h *byHistory) Get(ctx context.Context, p resource.Pointer, options ...state.GetOption) (resource.Resource, error) {
	return h.of(p).Get(ctx, p, options...)
}

func (h *byHistory) List(ctx context.Context, kind resource.Kind, options ...state.ListOption) (resource.List, error) {
	return h.of(kind).List(ctx, kind, options...)
}

func (h *byHistory) Create(ctx context.Context, r resource.Resource, options ...state.CreateOption) error {
	return h.of(r.Metadata()).Create(ctx, r, options...)
}

func (h *byHistory) Update(ctx context.Context, r resource.Resource, options ...state.UpdateOption) error {
	return h.of(r.Metadata()).Update(ctx, r, options...)
}

func (h *byHistory) Destroy(ctx context.Context, p resource.Pointer, options ...state.DestroyOption) error {
	return h.of(p).Destroy(ctx, p, options...)
}

func (h *byHistory) Watch(ctx context.Context, p resource.Pointer, events chan<- state.Event, options ...state.WatchOption) error {
	return h.of(p).Watch(ctx, p, events, options...)
}

func (h *byHistory) WatchKind(ctx context.Context, kind resource.Kind, events chan<- state.Event, options ...state.WatchKindOption) error {
	return h.of(kind).WatchKind(ctx, kind, events, options...)
}

func (h *byHistory) WatchKindAggregated(ctx context.Context, kind resource.Kind, events chan<- []state.Event, options ...state.WatchKindOption) error {
	return h.of(kind).WatchKindAggregated(ctx, kind, events, options...)
}
