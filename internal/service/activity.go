package service

import (
	"time"

	"github.com/prometheus/procfs"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// Activity is what the scheduler knows about a process's threads.
type Activity struct {
	// Ran and Waited add up the time that they have spent on a CPU, and waiting for one.
	Ran, Waited time.Duration
	// These are set if a thread now has or waits for a CPU, waits for I/O, or is stopped by a signal.
	Runnable, InIO, Stopped bool
}

// Activity implements Probes. It leaves out what it cannot read.
func (Sockets) Activity(pid int) (a Activity) {
	threads, _ := procfs.AllThreads(pid)

	for _, thread := range threads {
		times, _ := thread.Schedstat()
		a.Ran += time.Duration(times.RunningNanoseconds)
		a.Waited += time.Duration(times.WaitingNanoseconds)

		stat, _ := thread.Stat()
		a.Runnable, a.InIO, a.Stopped = a.Runnable || stat.State == "R", a.InIO || stat.State == "D", a.Stopped || stat.State == "T"
	}

	return a
}

// slowdownSince returns how many times longer than usual a kubelet has needed for its work in a period.
// Having a CPU does not extend its time beyond the host's slowdown, because a kubelet that spins has one too.
func (a Activity) slowdownSince(before Activity, period time.Duration, host clock.Slowdown) int {
	switch ran, waited := a.Ran-before.Ran, a.Waited-before.Waited; {
	case a.Stopped:
		return 1
	case a.InIO, a.Runnable && ran == 0 && a.Ran > 0: // a wait for a CPU is added up only when it ends
		return clock.MaxSlowdown
	case ran > 0 && waited >= period/2: // the timers of a deadlocked kubelet wait for far less
		return int(max((ran+waited)/ran, host.Factor()))
	default:
		return int(host.Factor())
	}
}

// slowdown is the host's, corrected by the kubelet's own activity: it may be starved on a fast host, or frozen on a slow one.
func (k *instance) slowdown(probes Probes, host clock.Slowdown) clock.Slowdown {
	return func() int {
		before, period := k.activity, time.Since(k.activityAt)
		k.activity, k.activityAt = probes.Activity(k.Info().PID), time.Now()

		return k.activity.slowdownSince(before, period, host)
	}
}

// answerSlowdown is the host's, unless the kubelet is frozen. A frozen kubelet gets no extra time before its restart,
// and must be reported as unhealthy before that.
func (k *instance) answerSlowdown(probes Probes, host clock.Slowdown) clock.Slowdown {
	return func() int {
		if probes.Activity(k.Info().PID).Stopped {
			return 1
		}

		return int(host.Factor())
	}
}
