package engine_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestAWatchThatFallsBehindCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()

		st, events := engine.Resyncing(engine.NewState()), make(chan []state.Event)
		first := k8s.NewPodStatus("first", k8s.PodStatusSpec{})

		require.NoError(t, st.Create(ctx, first))
		require.NoError(t, st.WatchKindAggregated(ctx, first.Metadata(), events))

		// Nobody reads, so the removal in the middle is lost from the history.
		for i := range 4000 {
			require.NoError(t, st.Create(ctx, k8s.NewPodStatus(fmt.Sprint(i), k8s.PodStatusSpec{})))

			if synctest.Wait(); i == 100 {
				require.NoError(t, st.Destroy(ctx, first.Metadata()))
			}
		}

		last := map[string]state.EventType{}

		for len(last) <= 4000 {
			for _, event := range <-events {
				require.NoError(t, event.Error)
				last[event.Resource.Metadata().ID()] = event.Type
			}
		}

		assert.Equal(t, state.Destroyed, last["first"])
	})
}
