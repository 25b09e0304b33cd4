package doctor

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
)

// imageDir is what the kubelet watches: the snapshotter's directory, which can be a mount of its own.
func imageDir(runtime cri.Info) string {
	return runtime.RootDir + "/io.containerd.snapshotter.v1." + cmp.Or(runtime.Snapshotter, "overlayfs")
}

func (m machine) usage(rootDir string, runtime cri.Info) map[string]launch.Usage {
	all := map[string]launch.Usage{}
	add := func(signal string, available, capacity int64) {
		if capacity > 0 {
			all[signal] = launch.Usage{Available: available, Capacity: capacity}
		}
	}

	dirs := map[string]string{"nodefs": rootDir}
	if runtime.RootDir != "" {
		dirs["imagefs"] = imageDir(runtime)
	}

	for role, dir := range dirs {
		disk, _ := m.volume(dir)
		add(role+".available", disk.freeBytes, disk.bytes)
		add(role+".inodesFree", disk.freeInodes, disk.inodes)
	}

	memory := m.numbers("/proc/meminfo")
	add("memory.available", memory["MemTotal:"]<<10-m.workingSet(memory), memory["MemTotal:"]<<10)

	var tasks int64

	load, _ := m.read("/proc/loadavg")
	_, load, _ = strings.Cut(load, "/")
	_, _ = fmt.Sscan(load, &tasks)

	most := min(m.number("/proc/sys/kernel/pid_max"), m.number("/proc/sys/kernel/threads-max"))
	add("pid.available", most-tasks, most)

	return all
}

// workingSet counts as the kubelet does: all that the root cgroup uses, but for its inactive page cache.
func (m machine) workingSet(meminfo map[string]int64) int64 {
	if used := m.number("/sys/fs/cgroup/memory/memory.usage_in_bytes"); used > 0 {
		return used - m.numbers("/sys/fs/cgroup/memory/memory.stat")["total_inactive_file"]
	}

	if stat := m.numbers("/sys/fs/cgroup/memory.stat"); stat["anon"] > 0 {
		return stat["anon"] + stat["file"] - stat["inactive_file"]
	}

	return (meminfo["MemTotal:"] - meminfo["MemFree:"] - meminfo["Inactive(file):"]) << 10
}

func (m machine) number(name string) int64 {
	text, _ := m.read(name)
	n, _ := strconv.ParseInt(text, 10, 64)

	return n
}

// numbers reads a file with a name and a number on each line.
func (m machine) numbers(name string) map[string]int64 {
	text, _ := m.read(name)
	all := map[string]int64{}

	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 {
			all[words[0]], _ = strconv.ParseInt(words[1], 10, 64)
		}
	}

	return all
}
