package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

func TestFailureOf(t *testing.T) {
	var (
		failed      = store.Revision{Checksum: "a", Phase: store.RolledBack}
		interrupted = store.Revision{Checksum: "a", Phase: store.RolledBack, Interrupted: true}
		kept        = store.Revision{Checksum: "a", Phase: store.Kept}
		other       = store.Revision{Checksum: "b", Phase: store.Kept}
	)

	for name, test := range map[string]struct {
		history store.History
		since   uint64
		want    error
	}{
		"never tried":                {store.History{other}, 0, nil},
		"failed":                     {store.History{failed, other}, 0, store.RollbackError{Number: 1}},
		"failed before since":        {store.History{failed, other}, 1, nil},
		"failed, and then kept":      {store.History{failed, kept}, 0, nil},
		"interrupted once":           {store.History{interrupted}, 0, nil},
		"interrupted twice":          {store.History{interrupted, interrupted}, 0, store.RollbackError{Number: 2}},
		"failed, then interrupted":   {store.History{failed, interrupted}, 0, store.RollbackError{Number: 2}},
		"kept, and then interrupted": {store.History{kept, interrupted}, 0, nil},
	} {
		for i := range test.history {
			test.history[i].Number = uint64(i + 1)
		}

		assert.Equal(t, test.want, test.history.FailureOf("a", test.since), name)
	}
}
