package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/runtime"
)

// maxStepTime is several times the sum of the supervisor's own timeouts.
const maxStepTime = 5 * time.Minute

// maxApplyStepTime follows systemd's watchdog timeout, and is 5 minutes with the unit's.
func maxApplyStepTime(watchdog time.Duration) time.Duration { return watchdog * 5 / 2 }

// notifier implements sd_notify(3). It notifies systemd only after a health check, so that a stuck daemon is restarted.
type notifier struct {
	// watchdog is systemd's watchdog timeout, or 0 if there is none.
	watchdog time.Duration
	check    func(context.Context) error
	send     func(message string) error
	logger   *zap.Logger
}

// notifySystemd runs until ctx ends, or returns at once if systemd is not listening.
func (s *settings) notifySystemd(ctx context.Context, supervisor *service.Supervisor, changes *apply.Loop) error {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return nil
	}

	// The connection stays open, so that the connection limit cannot block the check.
	self, err := client.New(client.WithSocket(s.socket))
	if err != nil {
		return err
	}

	defer func() { _ = self.Close() }()

	watchdog := watchdogOf(os.Getenv, os.Getpid())

	notifier{
		watchdog: watchdog, logger: s.logger,
		send: func(message string) error { return sendTo("unixgram", address, message) },
		check: func(ctx context.Context) error {
			if busy := supervisor.Busy(); clock.SlowdownOf(ctx).Exceeds(busy, maxStepTime) {
				return fmt.Errorf("the kubelet's supervisor has been stuck for %s", busy.Round(time.Second))
			}

			if busy := changes.Busy(); watchdog > 0 && clock.SlowdownOf(ctx).Exceeds(busy, maxApplyStepTime(watchdog)) {
				return fmt.Errorf("the apply loop has been stuck for %s", busy.Round(time.Second))
			}

			return errors.Join(sendTo("unix", s.socket, ""), checkAPI(ctx, self))
		},
	}.run(ctx)

	return nil
}

// checkAPI reads a resource through the API. NotFound and ResourceExhausted also show that it is up.
func checkAPI(ctx context.Context, api *client.Client) error {
	_, err := api.State().Get(ctx, runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{}).Metadata())
	if err == nil || state.IsNotFoundError(err) || status.Code(err) == codes.ResourceExhausted {
		return nil
	}

	return fmt.Errorf("the API does not answer: %w", err)
}

func watchdogOf(getenv func(string) string, pid int) time.Duration {
	if target := getenv("WATCHDOG_PID"); target != "" && target != strconv.Itoa(pid) {
		return 0
	}

	microseconds, _ := strconv.ParseInt(getenv("WATCHDOG_USEC"), 10, 64)

	return time.Duration(max(microseconds, 0)) * time.Microsecond
}

// sendTo sends a message. With an empty message, it only tests the connection.
func sendTo(network, address, message string) error {
	conn, err := net.DialUnix(network, nil, &net.UnixAddr{Net: network, Name: address})
	if err != nil {
		return err
	}

	if message != "" {
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		_, err = conn.Write([]byte(message))
	}

	return errors.Join(err, conn.Close())
}

func (n notifier) run(ctx context.Context) {
	defer func() { _ = n.send("STOPPING=1") }()

	for !n.notifyIfHealthy(ctx, "READY=1", 10*time.Second) {
		if !clock.Sleep(ctx, time.Second) {
			return
		}
	}

	if n.watchdog == 0 {
		<-ctx.Done()
	}

	// At this interval, a single failed or slow check does not trigger the watchdog.
	for interval, healthy := n.watchdog/4, true; ctx.Err() == nil && clock.Sleep(ctx, interval); {
		// Only on a slow host can a check outlast this timer. The first such check gets all the time that it may take.
		extend := time.AfterFunc(interval*3/2, func() {
			_ = n.send(fmt.Sprint("EXTEND_TIMEOUT_USEC=", (clock.MaxSlowdown * interval).Microseconds()))
		})
		if !healthy {
			extend.Stop()
		}

		healthy = n.notifyIfHealthy(ctx, "WATCHDOG=1", interval)

		extend.Stop()
	}
}

func (n notifier) notifyIfHealthy(ctx context.Context, message string, timeout time.Duration) bool {
	limited, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	err := n.check(limited)
	if err == nil {
		err = n.send(message)
	}

	if err != nil && ctx.Err() == nil {
		n.logger.Warn("health check failed; systemd restarts the daemon if this continues", zap.Error(err))
	}

	return err == nil
}
