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

	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/runtime"
)

// longestStep is several times what the supervisor's own timeouts add up to.
const longestStep = 5 * time.Minute

// notifier speaks sd_notify(3). It vouches for the daemon only after a check, so that systemd replaces one that is wedged.
type notifier struct {
	// watchdog is how long systemd bears silence; 0 is for ever.
	watchdog time.Duration
	check    func(context.Context) error
	send     func(message string) error
	logger   *zap.Logger
}

// notifySystemd runs until ctx ends, or returns at once if systemd is not listening.
func (s *settings) notifySystemd(ctx context.Context, supervisor *service.Supervisor) error {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return nil
	}

	// The connection is kept, so that other clients cannot crowd it out.
	self, err := client.New(client.WithSocket(s.socket))
	if err != nil {
		return err
	}

	defer func() { _ = self.Close() }()

	notifier{
		watchdog: watchdogOf(os.Getenv, os.Getpid()), logger: s.logger,
		send: func(message string) error { return sendTo("unixgram", address, message) },
		check: func(ctx context.Context) error {
			if busy := supervisor.Busy(); busy > longestStep {
				return fmt.Errorf("the kubelet's supervisor has been stuck for %s", busy.Round(time.Second))
			}

			return errors.Join(sendTo("unix", s.socket, ""), answers(ctx, self))
		},
	}.run(ctx)

	return nil
}

// answers reads a resource through the API. A refusal is an answer too.
func answers(ctx context.Context, api *client.Client) error {
	_, err := api.State().Get(ctx, runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{}).Metadata())
	if err == nil || state.IsNotFoundError(err) || status.Code(err) == codes.ResourceExhausted {
		return nil
	}

	return fmt.Errorf("the API does not answer: %w", err)
}

func watchdogOf(getenv func(string) string, pid int) time.Duration {
	if meant := getenv("WATCHDOG_PID"); meant != "" && meant != strconv.Itoa(pid) {
		return 0
	}

	microseconds, _ := strconv.ParseInt(getenv("WATCHDOG_USEC"), 10, 64)

	return time.Duration(max(microseconds, 0)) * time.Microsecond
}

// sendTo only connects if the message is empty.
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

	for !n.vouch(ctx, "READY=1", 10*time.Second) {
		if !sleep(ctx, time.Second) {
			return
		}
	}

	if n.watchdog == 0 {
		<-ctx.Done()
	}

	// At this pace, one check that fails or hangs is not yet fatal.
	for pace := n.watchdog / 4; ctx.Err() == nil && sleep(ctx, pace); {
		n.vouch(ctx, "WATCHDOG=1", pace)
	}
}

func (n notifier) vouch(ctx context.Context, message string, patience time.Duration) bool {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	err := n.check(limited)
	if err == nil {
		err = n.send(message)
	}

	if err != nil && ctx.Err() == nil {
		n.logger.Warn("systemd is not told that the daemon is well, and restarts it if this lasts", zap.Error(err))
	}

	return err == nil
}

// sleep is false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
