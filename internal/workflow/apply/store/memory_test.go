package store_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

func liveHeap() int {
	var stats runtime.MemStats

	runtime.GC()
	runtime.ReadMemStats(&stats)

	return int(stats.HeapAlloc)
}

func TestALargeRevisionKeepsLittleMoreThanItsFiles(t *testing.T) {
	text := []byte("machine:\n  env:\n")
	for i := range 30_000 {
		text = fmt.Appendf(text, "    key%d: a\n", i)
	}

	active := store.Revision{Number: 1, Layers: configdir.Files{{Name: "config.yaml", Data: text}}}
	stored, revisions, before := active, store.New(t.TempDir(), configdir.Dir{}), liveHeap()

	var err error

	active.Config, err = active.Layers.Load()
	require.NoError(t, err)
	require.Greater(t, liveHeap()-before, 4*len(text))

	revisions.SetActive(active)
	require.NoError(t, stored.Merge())
	assert.Less(t, liveHeap()-before, len(text))

	runtime.KeepAlive([]any{revisions, stored})
}
