package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/platform/cri"
)

func TestTheUsageOfThePodsCgroup(t *testing.T) {
	const v1, v2 = cgroupMount + "/memory/kubepods/memory.", cgroupMount + "/kubepods.slice/memory."

	for name, c := range map[string]struct {
		cgroups      files
		availableKiB int64
	}{
		"cgroup v1":             {files{v1 + "usage_in_bytes": "5120\n", v1 + "stat": "total_inactive_file 1024\n"}, 96},
		"cgroup v2":             {files{v2 + "current": "4096\n", v2 + "stat": "inactive_file 1024\n"}, 97},
		"no pods":               {files{v2 + "current": "0\n"}, 100},
		"one from each driver":  {files{v2 + "current": "0\n", cgroupMount + "/kubepods/memory.current": "2048\n"}, 98},
		"none, so not measured": {files{}, 0},
	} {
		c.cgroups["/proc/meminfo"] = "MemTotal: 100 kB\n"

		usage := measureUsage(hostOf(t, c.cgroups), "/var/lib/kubelet", cri.Info{RootDir: "/var/lib/containerd"})
		assert.Equal(t, c.availableKiB<<10, usage[admission.AllocatableMemory].Available, name)
		assert.Positive(t, usage["containerfs.available"].Capacity, name)
	}
}

func TestADiskFaultHasItsOwnReason(t *testing.T) {
	settings := &v1beta1.KubeletConfiguration{EvictionHard: map[string]string{"nodefs.available": "10%"}, EvictionSoft: map[string]string{"nodefs.available": "50%"}}

	for want, disk := range map[reason.Code]volume{
		"":                     {bytes: 100, freeBytes: 20},
		reason.DiskFull:        {bytes: 100, freeBytes: 5, inodes: 100, freeInodes: 50},
		reason.InodesExhausted: {bytes: 100, freeBytes: 20, inodes: 100},
		reason.DiskReadOnly:    {bytes: 100, readOnly: true},
	} {
		assert.Equal(t, want, evaluateVolume(settings, "nodefs", "/d", disk).reason())
	}
}
