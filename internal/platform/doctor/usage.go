package doctor

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
)

// imageDir returns the directory that the kubelet measures as imagefs. It can be a separate mount.
func imageDir(runtime cri.Info) string {
	return runtime.RootDir + "/io.containerd.snapshotter.v1." + cmp.Or(runtime.Snapshotter, "overlayfs")
}

func measureUsage(h hostFS, rootDir string, runtime cri.Info) map[string]launch.Usage {
	bySignal := map[string]launch.Usage{}
	add := func(signal string, available, capacity int64) {
		if capacity > 0 {
			bySignal[signal] = launch.Usage{Available: available, Capacity: capacity}
		}
	}

	dirs := map[string]string{"nodefs": rootDir}
	if runtime.RootDir != "" {
		dirs["imagefs"] = imageDir(runtime)
	}

	for role, dir := range dirs {
		disk, _ := h.volume(dir)
		add(role+".available", disk.freeBytes, disk.bytes)
		add(role+".inodesFree", disk.freeInodes, disk.inodes)
	}

	memory, _ := readProc(h, procfs.FS.Meminfo)
	add("memory.available", bytesOf(memory.MemTotalBytes)-workingSet(h, memory), bytesOf(memory.MemTotalBytes))

	// procfs does not parse the number of tasks, which follows the slash.
	var tasks int64

	load, _ := h.read("/proc/loadavg")
	_, load, _ = strings.Cut(load, "/")
	_, _ = fmt.Sscan(load, &tasks)

	limit := min(readInt(h, "/proc/sys/kernel/pid_max"), readInt(h, "/proc/sys/kernel/threads-max"))
	add("pid.available", limit-tasks, limit)

	return bySignal
}

// workingSet counts as the kubelet does: the root cgroup's usage minus its inactive page cache.
func workingSet(h hostFS, memory procfs.Meminfo) int64 {
	if used := readInt(h, cgroupMount+"/memory/memory.usage_in_bytes"); used > 0 {
		return used - readCgroupStat(h, "/memory/memory.stat")["total_inactive_file"]
	}

	if stat := readCgroupStat(h, "/memory.stat"); stat["anon"] > 0 {
		return stat["anon"] + stat["file"] - stat["inactive_file"]
	}

	return bytesOf(memory.MemTotalBytes) - bytesOf(memory.MemFreeBytes) - bytesOf(memory.InactiveFileBytes)
}

func bytesOf(meminfoField *uint64) int64 { return int64(ptr.Deref(meminfoField, 0)) }

func readInt(h hostFS, name string) int64 {
	text, _ := h.read(name)
	n, _ := strconv.ParseInt(text, 10, 64)

	return n
}

func readCgroupStat(h hostFS, name string) map[string]int64 {
	text, _ := h.read(cgroupMount + name)
	stat := map[string]int64{}

	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, " ")
		stat[key], _ = strconv.ParseInt(value, 10, 64)
	}

	return stat
}
