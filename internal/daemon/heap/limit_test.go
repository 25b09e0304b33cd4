//go:build linux

package heap

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheLimitStaysAboveTheLiveHeap(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())

	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	defer cancel()

	current := func() int64 { return debug.SetMemoryLimit(-1) }

	t.Setenv("GOMEMLIMIT", "off")
	limit(ctx)
	assert.EqualValues(t, math.MaxInt64, current(), "the user's limit is left alone")

	t.Setenv("GOMEMLIMIT", "")
	debug.SetMemoryLimit(1 << 30)
	limit(ctx)
	assert.EqualValues(t, 1<<30, current(), "so is that of a program that embeds the agent")

	debug.SetMemoryLimit(math.MaxInt64)
	limit(ctx)
	assert.EqualValues(t, softLimit, current())

	large := make([]byte, 200<<20)

	assert.Eventually(t, func() bool { runtime.GC(); return current() > 240<<20 }, time.Minute, time.Millisecond)
	runtime.KeepAlive(large)
	assert.Eventually(t, func() bool { runtime.GC(); return current() == softLimit }, time.Minute, time.Millisecond)

	cancel()
	assert.Eventually(t, func() bool { runtime.GC(); return current() == math.MaxInt64 }, time.Minute, time.Millisecond)
}
