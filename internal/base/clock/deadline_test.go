package clock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/clock"
)

func TestATimeoutFollowsTheHostsSpeed(t *testing.T) {
	for name, test := range map[string]struct {
		// The slowdown changes after 5 s.
		first, then int
		want        time.Duration
	}{
		"fast":          {1, 1, 10 * time.Second},
		"slow":          {4, 4, 40 * time.Second},
		"becomes slow":  {1, 10, 55 * time.Second},
		"becomes fast":  {5, 1, 14 * time.Second},
		"extremely so":  {1e6, 1e6, clock.MaxSlowdown * 10 * time.Second},
		"a zero counts": {0, 0, 10 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()

			ctx, cancel := clock.WithTimeout(clock.WithSlowdown(t.Context(), func() int {
				if time.Since(start) <= 5*time.Second {
					return test.first
				}

				return test.then
			}), 10*time.Second)
			defer cancel()

			derived, cancel := context.WithCancel(ctx)
			defer cancel()

			<-derived.Done()
			assert.Equal(t, test.want, time.Since(start).Round(time.Millisecond), name)

			for _, err := range []error{ctx.Err(), context.Cause(ctx), derived.Err(), context.Cause(derived)} {
				assert.Equal(t, context.DeadlineExceeded, err, name)
			}
		})
	}
}

func TestAShortWaitMeasuresNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowdown := clock.Slowdown(func() int { t.Error("measured"); return 1 })

		ctx, cancel := clock.WithTimeout(clock.WithSlowdown(t.Context(), slowdown), time.Minute)
		time.Sleep(900 * time.Millisecond)
		cancel()
		time.Sleep(time.Hour)

		assert.Equal(t, context.Canceled, ctx.Err())
		assert.False(t, slowdown.Exceeds(time.Second, time.Minute))
		assert.True(t, slowdown.Exceeds(time.Hour, time.Minute))
	})
}

func TestAnAgeIsComparedAtThePresentSpeed(t *testing.T) {
	slow := clock.Slowdown(func() int { return 3 })

	assert.True(t, clock.Slowdown(nil).Exceeds(time.Minute, time.Minute))
	assert.False(t, slow.Exceeds(2*time.Minute, time.Minute))
	assert.True(t, slow.Exceeds(3*time.Minute, time.Minute))
}
