package doctor

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/platform/cri"
)

// probeTimeout does not follow the host's speed, because `keelson status` waits for it.
const probeTimeout = 2 * time.Second

// ProbeRuntime returns what is wrong with the container runtime now, or "" if it works or if that cannot be told.
func ProbeRuntime(ctx context.Context, endpoint string) reason.Code {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: strings.TrimPrefix(endpoint, "unix://")})

	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return reason.RuntimeUnavailable
	case errors.Is(err, syscall.EAGAIN): // its backlog is full
		return reason.RuntimeUnresponsive
	case err != nil:
		return ""
	}

	pid := peerPID(conn)
	_ = conn.Close()

	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()

	switch err := cri.Ping(limited, endpoint); {
	case errors.Is(err, cri.ErrNotServed):
		return reason.CRINotServed
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && isHung(threadStates(pid), clock.SlowdownOf(ctx)):
		return reason.RuntimeUnresponsive
	default:
		return ""
	}
}

// isHung judges a process that has not answered in time. One that runs, or waits for a CPU or for I/O, may only be late.
// On a slow host an idle one may be fine too, because the agent itself may not have sent the request in time.
func isHung(threadStates string, slowdown clock.Slowdown) bool {
	return strings.Contains(threadStates, "T") || !strings.ContainsAny(threadStates, "RD") && slowdown.Factor() == 1
}

// threadStates has a letter for each of a process's threads, as in `ps`.
func threadStates(pid int) string {
	threads, _ := procfs.AllThreads(pid)

	return strings.Join(xslices.Map(threads, func(thread procfs.Proc) string {
		stat, _ := thread.Stat()

		return stat.State
	}), "")
}
