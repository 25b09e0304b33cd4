// Package heap gives memory back to the system once a burst of work is over. Left to itself, an idle
// Go program collects no garbage for two minutes, and returns the pages more slowly still.
package heap

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	interval = 5 * time.Second
	// An interval is quiet if less than this is allocated in it.
	quiet = 256 << 10
	// worthwhile is how much the other intervals have to add up to, since a trim costs two collections.
	worthwhile = 2 << 20
)

// Trim runs until ctx ends.
func Trim(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}

	var work bursts

	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}

		if metrics.Read(sample); work.ended(sample[0].Value.Uint64()) {
			runtime.GC() // pooled buffers outlast one collection
			debug.FreeOSMemory()
		}
	}
}

type bursts struct{ allocated, untrimmed uint64 }

// ended takes the bytes that have ever been allocated, after each interval.
func (b *bursts) ended(allocated uint64) bool {
	recent := allocated - b.allocated
	b.allocated = allocated

	switch {
	case recent >= quiet:
		b.untrimmed += recent
	case b.untrimmed >= worthwhile:
		b.untrimmed = 0

		return true
	}

	return false
}
