//go:build linux

package heap

import (
	"context"
	"math"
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

// limit sets a soft memory limit after each collection. Without it, the heap grows to twice what is live.
// It removes the limit once ctx has ended, and stops if the user, or a program that embeds the agent, sets another.
func limit(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") == "" { // "off" is a choice too
		adjustLimit(ctx, math.MaxInt64)
	}
}

func adjustLimit(ctx context.Context, previous int64) {
	switch {
	case debug.SetMemoryLimit(-1) != previous:
	case ctx.Err() != nil:
		debug.SetMemoryLimit(math.MaxInt64)
	default:
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)

		next := limitFor(live[0].Value.Uint64())
		debug.SetMemoryLimit(next)

		// The next collection frees this object.
		runtime.AddCleanup(new(*byte), func(set int64) { adjustLimit(ctx, set) }, next)
	}
}
