package doctor

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/host"
)

// DiskProbe finds the faults of a disk that arise between two runs of the host checks. It is safe for concurrent use.
type DiskProbe struct {
	statfs func(dir string) (volume, error)
	// A disk that hangs blocks one thread, however often it is probed.
	calls singleflight.Group
}

// NewDiskProbe returns a probe of the host's disks.
func NewDiskProbe() *DiskProbe { return &DiskProbe{statfs: hostFS{}.volume} }

// KubeletDisk adds a failure to the checks' last results if dir is read-only now. Nothing else shows that under a running kubelet.
func (p *DiskProbe) KubeletDisk(ctx context.Context, dir string, results []*host.HostCheck) []*host.HostCheck {
	reported := slices.ContainsFunc(results, func(c *host.HostCheck) bool {
		return c.Metadata().ID() == "disk" && (c.TypedSpec().Result == host.CheckFailed || c.TypedSpec().Result == host.CheckUnknown)
	})
	if reported || !p.measure(ctx, dir).readOnly {
		return results
	}

	return append(results, host.NewHostCheck("disk", readOnly(dir).summary()))
}

// StateDisk fails if the agent cannot write to its state directory, which may be on a disk that the kubelet does not watch.
func (p *DiskProbe) StateDisk(ctx context.Context, dir string) host.HostCheckSpec {
	return evaluateStateDisk(dir, p.measure(ctx, dir)).summary()
}

// measure returns the zero volume, which has no fault, if the disk does not answer: a diagnosis blames only what it has seen.
func (p *DiskProbe) measure(ctx context.Context, dir string) (disk volume) {
	select {
	case result := <-p.calls.DoChan(dir, func() (any, error) { return p.statfs(dir) }):
		disk, _ = result.Val.(volume)
	case <-time.After(probeTimeout):
	case <-ctx.Done():
	}

	return disk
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
