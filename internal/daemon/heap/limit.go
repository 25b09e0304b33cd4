//go:build linux

package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// softLimit leaves room for the binary's own pages within 200 MiB. Only a config of several megabytes comes near it.
const softLimit = 128 << 20

// limitFor keeps the limit well above the live heap, so that the collector never runs without pause.
func limitFor(live uint64) int64 {
	const runtimeOverhead = 16 << 20

	return max(softLimit, int64(live+live/5)+runtimeOverhead)
}

// limit sets a soft memory limit after each collection until ctx ends, unless the user has set one. Without it, the heap
// grows to twice what is live.
func limit(ctx context.Context) {
	if ctx.Err() != nil || os.Getenv("GOMEMLIMIT") != "" {
		return
	}

	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetMemoryLimit(limitFor(live[0].Value.Uint64()))

	// The next collection frees this object.
	runtime.AddCleanup(new(*byte), limit, ctx)
}
