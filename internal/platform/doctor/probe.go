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
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/resources/host"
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

// ProbeDisk adds a failure to the checks' last results if dir is read-only now. Nothing else shows that under a running kubelet.
func ProbeDisk(ctx context.Context, dir string, results []*host.HostCheck) []*host.HostCheck {
	return probeDisk(ctx, dir, results, hostFS{}.volume)
}

func probeDisk(ctx context.Context, dir string, results []*host.HostCheck, measure func(string) (volume, error)) []*host.HostCheck {
	// The check is being repeated already, or the disk hangs and would block one more thread.
	if slices.ContainsFunc(results, func(c *host.HostCheck) bool {
		return c.Metadata().ID() == "disk" && (c.TypedSpec().Result == host.CheckFailed || c.TypedSpec().Result == host.CheckUnknown)
	}) {
		return results
	}

	probe := Check{run: func(*checker) findings {
		if disk, _ := measure(dir); disk.readOnly {
			return readOnly(dir)
		}

		return nil
	}}

	if result := probe.runWithTimeout(ctx, nil).summary(); result.Result == host.CheckFailed {
		return append(results, host.NewHostCheck("disk", result))
	}

	return results
}

// ProbeStateDisk fails if the agent cannot write to its state directory, which may be on a disk that the kubelet does not watch.
func ProbeStateDisk(ctx context.Context, dir string) host.HostCheckSpec {
	probe := Check{run: func(*checker) findings {
		disk, _ := hostFS{}.volume(dir)

		return evaluateStateDisk(dir, disk)
	}}

	return probe.runWithTimeout(ctx, nil).summary()
}

func evaluateStateDisk(dir string, disk volume) findings {
	const effect = ", so changes can fail and the kubelet's log can be lost"

	switch {
	case disk.readOnly:
		return failed("%s is on a read-only file system"+effect, dir).because(reason.DiskReadOnly).fix(repairDisk)
	case disk.bytes > 0 && disk.freeBytes == 0:
		return failed("the disk of %s is full"+effect, dir).because(reason.DiskFull).fix("free space on it")
	case disk.inodes > 0 && disk.freeInodes == 0:
		return failed("the disk of %s has no free inodes"+effect, dir).because(reason.InodesExhausted).fix("remove files from it")
	default:
		return nil
	}
}
