package hostspeed

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/clock"
)

func TestTheSlowdownFollowsTheCPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, takes := 0, 10*time.Millisecond
		slowdown := clock.Slowdown((&meter{work: func() { runs++; time.Sleep(takes) }, stalled: func() time.Duration { return 0 }}).slowdown)
		assert.EqualValues(t, 1, slowdown.Factor())

		takes = 300 * time.Millisecond

		time.Sleep(time.Second)
		assert.EqualValues(t, 10, slowdown.Factor())

		takes = 10 * time.Millisecond

		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 10, slowdown.Factor())
		assert.Equal(t, 3, runs, "a slow host is measured less often")

		time.Sleep(time.Second)
		assert.EqualValues(t, 1, slowdown.Factor())
	})
}

func TestOneStallIsNotASlowHost(t *testing.T) {
	for want, runs := range map[int][]time.Duration{
		1:                 {time.Second, 10 * time.Millisecond},
		3:                 {time.Minute, 3 * usualTime},
		clock.MaxSlowdown: {time.Second, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			work := func() { time.Sleep(runs[0]); runs = runs[1:] }
			assert.EqualValues(t, want, clock.Slowdown((&meter{work: work, stalled: func() time.Duration { return 0 }}).slowdown).Factor())
		})
	}
}

func TestTheSlowdownFollowsWaitsForIO(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		total := time.Hour
		slowdown := clock.Slowdown((&meter{work: func() {}, stalled: func() time.Duration { return total }}).slowdown)
		assert.EqualValues(t, 1, slowdown.Factor(), "earlier stalls do not count")

		for stall, want := range map[time.Duration]int{0: 1, 400: 1, 800: 5, 1000: 10, 1100: 10} {
			time.Sleep(time.Second)

			total += stall * time.Millisecond
			assert.EqualValues(t, want, slowdown.Factor(), "%d ms of a second", stall)
		}
	})
}

func BenchmarkWork(b *testing.B) {
	for b.Loop() {
		work()
	}
}
