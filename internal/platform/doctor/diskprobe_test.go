package doctor

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/host"
)

func TestTheProbeFindsADiskThatHasBecomeReadOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		added := func(last host.CheckResult, measure func(string) (volume, error)) []*host.HostCheck {
			return (&DiskProbe{statfs: measure}).KubeletDisk(t.Context(), "/d", []*host.HostCheck{host.NewHostCheck("disk", host.HostCheckSpec{Result: last})})[1:]
		}
		isReadOnly := func(string) (volume, error) { return volume{readOnly: true}, nil }
		hangs := func(string) (volume, error) { <-t.Context().Done(); return volume{}, nil }

		found := added(host.CheckOK, isReadOnly)
		require.Len(t, found, 1)
		assert.EqualValues(t, reason.DiskReadOnly, found[0].TypedSpec().Reason)

		assert.Empty(t, added(host.CheckFailed, isReadOnly), "the check has reported it")
		assert.Empty(t, added(host.CheckOK, func(string) (volume, error) { return volume{}, nil }))
		assert.Empty(t, added(host.CheckOK, hangs))
	})
}

func TestTheStateDiskMustHaveRoom(t *testing.T) {
	for want, disk := range map[reason.Code]volume{
		"":                     {bytes: 9, freeBytes: 1}, // btrfs reports no inodes
		reason.DiskFull:        {bytes: 9, inodes: 9, freeInodes: 1},
		reason.InodesExhausted: {bytes: 9, freeBytes: 1, inodes: 9},
		reason.DiskReadOnly:    {readOnly: true},
	} {
		assert.EqualValues(t, want, evaluateStateDisk("/d", disk).summary().Reason)
	}
}

func TestADiskThatHangsBlocksOneThread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var blocked atomic.Int32

		probe := &DiskProbe{statfs: func(string) (volume, error) {
			blocked.Add(1)
			<-t.Context().Done()

			return volume{}, nil
		}}

		for range 3 {
			assert.NotEqual(t, host.CheckFailed, probe.StateDisk(t.Context(), "/d").Result)
		}

		assert.EqualValues(t, 1, blocked.Load())
	})
}
