// Package hostspeed measures how slow this host is now, for the timeouts of package clock.
//
// It times a fixed piece of work, because the kernel's counters miss a CPU that is slow in itself:
// one that is emulated, or that a hypervisor throttles. It needs no history.
package hostspeed

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/keelson-project/keelson/internal/base/clock"
)

const (
	// usualTime is about three times what the work takes on an idle server. The timeouts have that much to spare.
	usualTime = 30 * time.Millisecond
	// A result this long may be one stall, as when a virtual machine is paused, so the work is timed again. Shorter
	// ones are not: under a CPU quota, the faster of two runs would often miss the throttling.
	confirmAbove = 10 * usualTime
	// A result is reused for this many times as long as it took, so that measuring adds little to the load.
	reuse = 20
	// maxIOSlowdown is lower than the limit for the CPU, because one task, such as a backup, can wait for I/O all the time.
	maxIOSlowdown = 10
)

// Measured returns a context whose timeouts follow this host's speed. Nothing is measured until one of them asks.
func Measured(ctx context.Context) context.Context {
	return clock.WithSlowdown(ctx, (&meter{work: work, stalled: stalled}).slowdown)
}

type meter struct {
	work    func()
	stalled func() time.Duration

	mutex sync.Mutex
	// The rest is from the last measurement of the CPU, and of stalls.
	cpu, stalls          int
	cpuExpires, stallsAt time.Time
	stalledTotal         time.Duration
}

func (m *meter) slowdown() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()

	if !time.Now().Before(m.cpuExpires) {
		took := m.timeWork()
		if took >= confirmAbove {
			took = min(took, m.timeWork())
		}

		m.cpu, m.cpuExpires = int(took/usualTime), time.Now().Add(reuse*min(took, clock.MaxSlowdown*usualTime))
	}

	// A host whose tasks are stalled for nine tenths of the time is ten times slower.
	if period := time.Since(m.stallsAt); period >= time.Second/2 {
		total := m.stalled()
		m.stalls = int(period / max(period-(total-m.stalledTotal), period/maxIOSlowdown))
		m.stallsAt, m.stalledTotal = time.Now(), total
	}

	return max(m.cpu, m.stalls)
}

func (m *meter) timeWork() time.Duration {
	began := time.Now()

	m.work()

	return time.Since(began)
}

// work has the calls and branches of an ordinary program. It lasts longer than a time slice, so it also waits its turn for a CPU.
func work() {
	var numbers [1000]uint32

	for round := range uint32(120) {
		for i := range numbers {
			n := (round<<10 + uint32(i)) * 2654435761
			numbers[i] = n * (n >> 15)
		}

		slices.SortFunc(numbers[:], cmp.Compare)
	}
}

// stalled returns for how long, since the boot, some task has waited for I/O, which includes paging.
// It is 0 if the kernel has no pressure stall information.
func stalled() time.Duration {
	proc, _ := procfs.NewDefaultFS()

	pressure, err := proc.PSIStatsForResource("io")
	if err != nil || pressure.Some == nil {
		return 0
	}

	return time.Duration(pressure.Some.Total) * time.Microsecond
}
