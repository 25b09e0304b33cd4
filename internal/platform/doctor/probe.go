package doctor

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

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
	case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
		return ""
	case isBusy(pid) && clock.SlowdownOf(ctx).Factor() > 1:
		return "" // it may only be as slow as its host
	default:
		return reason.RuntimeUnresponsive
	}
}

// isBusy reports whether a process has a thread that runs, or waits for a CPU or for I/O. It is true if that is not known.
func isBusy(pid int) bool {
	threads, err := procfs.AllThreads(pid)

	return err != nil || slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		stat, _ := thread.Stat()

		return stat.State == "R" || stat.State == "D"
	})
}
