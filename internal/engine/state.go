package engine

import (
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/impl/namespaced"
)

// NewState makes the in-memory state that controllers work on. Each type's history is a ring buffer
// that keeps old resources in memory, and a watcher that overflows it is dropped. Its size trades
// memory for the largest burst of writes.
func NewState() state.CoreState {
	return namespaced.NewState(func(namespace resource.Namespace) state.CoreState {
		return inmem.NewStateWithOptions(inmem.WithHistoryInitialCapacity(8), inmem.WithHistoryMaxCapacity(256), inmem.WithHistoryGap(4))(namespace)
	})
}
