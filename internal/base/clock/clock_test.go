package clock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
)

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()

		start := time.Now()

		if slept := clock.Sleep(ctx, 2*time.Second); !slept || time.Since(start) != 2*time.Second {
			t.Errorf("first sleep: %v after %s, want true after 2s", slept, time.Since(start))
		}

		if slept := clock.Sleep(ctx, 2*time.Second); slept || time.Since(start) != 3*time.Second {
			t.Errorf("second sleep: %v after %s, want false after 3s", slept, time.Since(start))
		}
	})
}
