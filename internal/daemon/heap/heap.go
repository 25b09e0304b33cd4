//go:build linux

// Package heap returns memory to the operating system after a burst of work. Otherwise an idle Go
// program collects no garbage for two minutes, and releases the pages even later.
package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
)

const (
	interval = 5 * time.Second
	// An interval is quiet if less than this is allocated in it.
	quiet = 256 << 10
	// minToTrim is how much the busy intervals must allocate in total, since a trim costs two collections.
	minToTrim = 2 << 20
)

// Trim runs until ctx ends. It also limits the garbage of a large heap.
func Trim(ctx context.Context) {
	limit(ctx)

	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}

	var work bursts

	for clock.Sleep(ctx, interval) {
		metrics.Read(sample)

		ended, trim := work.observe(sample[0].Value.Uint64())
		if trim {
			runtime.GC() // pooled buffers survive one collection
			debug.FreeOSMemory()
		}

		if ended {
			releaseProgram()
		}
	}
}

type bursts struct {
	allocated, untrimmed uint64
	busy                 bool
}

// observe reports whether a burst has just ended, and whether the heap is worth trimming then.
// Call it after each interval with the total bytes allocated.
func (b *bursts) observe(allocated uint64) (ended, trim bool) {
	recent, wasBusy := allocated-b.allocated, b.busy
	b.allocated, b.busy = allocated, recent >= quiet

	if b.busy {
		b.untrimmed += recent
	} else if trim = b.untrimmed >= minToTrim; trim {
		b.untrimmed = 0
	}

	return wasBusy && !b.busy, trim
}
