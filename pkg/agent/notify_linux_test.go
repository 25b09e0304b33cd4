package agent

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/clock"
)

func TestSystemdIsNotifiedOnlyWhileHealthy(t *testing.T) {
	for watchdog, want := range map[time.Duration][]string{
		0:                {"2s READY=1", "1m30s STOPPING=1"},
		40 * time.Second: {"2s READY=1", "12s WATCHDOG=1", "22s WATCHDOG=1", "1m12s WATCHDOG=1", "1m22s WATCHDOG=1", "1m30s STOPPING=1"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
			defer cancel()

			var heard []string

			start := time.Now()

			notifier{
				watchdog: watchdog, logger: zap.NewNop(),
				send: func(message string) error {
					heard = append(heard, fmt.Sprint(time.Since(start), " ", message))

					return nil
				},
				check: func(ctx context.Context) error {
					switch now := time.Since(start); {
					case now < 2*time.Second:
						return errors.New("not listening yet")
					case now > 30*time.Second && now < time.Minute:
						<-ctx.Done()
					}

					return ctx.Err()
				},
			}.run(ctx)

			assert.Equal(t, want, heard)
		})
	}
}

func TestTheWatchdogIsExtendedOnceForASlowCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(clock.WithSlowdown(t.Context(), func() int { return 10 }), time.Hour)
		defer cancel()

		heard := make(chan string, 100)

		notifier{
			watchdog: 40 * time.Second, logger: zap.NewNop(),
			send: func(message string) error {
				heard <- message

				return nil
			},
			check: func(ctx context.Context) error {
				if len(heard) > 0 {
					<-ctx.Done()
				}

				return ctx.Err()
			},
		}.run(ctx)

		assert.Equal(t, []string{"READY=1", "EXTEND_TIMEOUT_USEC=300000000", "STOPPING=1"}, []string{<-heard, <-heard, <-heard})
	})
}

func TestTheWatchdogOfAnotherProcessIsIgnored(t *testing.T) {
	for env, want := range map[[2]string]time.Duration{
		{"2000000", "7"}: 2 * time.Second, {"2000000", ""}: 2 * time.Second, {"2000000", "8"}: 0, {"", ""}: 0, {"-5", ""}: 0, {"soon", ""}: 0,
	} {
		getenv := func(name string) string {
			return map[string]string{"WATCHDOG_USEC": env[0], "WATCHDOG_PID": env[1]}[name]
		}
		assert.Equal(t, want, watchdogOf(getenv, 7), env)
	}
}
