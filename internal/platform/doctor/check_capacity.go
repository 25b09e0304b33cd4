package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/base/admission"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
)

func checkDisk(c *checker) findings {
	nodefs, err := c.host.volume(c.RootDir())
	if err != nil {
		return skippedBy(err)
	}

	found, runtime := evaluateVolume(c.Settings, "nodefs", c.RootDir(), nodefs), c.runtime()

	if runtime.RootDir == "" {
		return append(found, skipped("the runtime did not report its image directory, so only %s was measured", c.RootDir()).
			fix("%s", runtime.skipIfUnavailable().summary().Fix)...)
	}

	imagefs, err := c.host.volume(imageDir(runtime.Info))
	if err != nil {
		return append(found, skippedBy(err)...)
	}

	return append(found, evaluateVolume(c.Settings, "imagefs", runtime.RootDir, imagefs)...).
		orOK("free space in %s and %s is above the eviction thresholds", c.RootDir(), runtime.RootDir)
}

const repairDisk = "look for disk errors in `journalctl -k`, repair the file system, and remount it read-write"

func readOnly(dir string) findings {
	return failed("%s is on a read-only file system, so no new pod can start", dir).because(reason.DiskReadOnly).fix(repairDisk)
}

// evaluateVolume returns nil if the volume is writable, and has enough free space and inodes.
func evaluateVolume(settings *v1beta1.KubeletConfiguration, role, dir string, disk volume) findings {
	if disk.readOnly {
		return readOnly(dir)
	}

	var found findings

	for _, r := range []struct {
		signal, name string
		code         reason.Code
		total, free  int64
	}{
		{role + ".available", "space", reason.DiskFull, disk.bytes, disk.freeBytes},
		{role + ".inodesFree", "inodes", reason.InodesExhausted, disk.inodes, disk.freeInodes},
	} {
		hard, soft := settings.EvictionHard[r.signal], settings.EvictionSoft[r.signal]

		switch {
		case r.total == 0:
		case r.free < admission.Threshold(hard, r.total):
			found = append(found, failed("%s has less than %s of its %s free, so the kubelet evicts pods", dir, hard, r.name).because(r.code).
				fix("free up %s there, or lower %s in evictionHard", r.name, r.signal)...)
		case r.free == 0:
			found = append(found, failed("%s has no %s left", dir, r.name).because(r.code).fix("free up %s there", r.name)...)
		case r.free < admission.Threshold(soft, r.total):
			found = append(found, warning("%s has less than %s of its %s free, so the kubelet evicts pods after a grace period", dir, soft, r.name).
				fix("free up %s there, or lower %s in evictionSoft", r.name, r.signal)...)
		}
	}

	return found
}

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
		// containerd keeps the containers' writable layers with the images.
		dirs["imagefs"], dirs["containerfs"] = imageDir(runtime), imageDir(runtime)
	}

	// A file system without a fixed number of inodes reports none, to the kubelet too.
	for role, dir := range dirs {
		if disk, err := h.volume(dir); err == nil {
			bySignal[role+".available"] = launch.Usage{Available: disk.freeBytes, Capacity: disk.bytes}
			bySignal[role+".inodesFree"] = launch.Usage{Available: disk.freeInodes, Capacity: disk.inodes}
		}
	}

	memory, _ := readProc(h, procfs.FS.Meminfo)
	total := bytesOf(memory.MemTotalBytes)
	add("memory.available", total-workingSet(h, memory), total)

	for _, cgroup := range []string{"/kubepods", "/kubepods.slice"} {
		// A change of the cgroup driver leaves the other cgroup behind, with next to nothing in it.
		if used, found := cgroupWorkingSet(h, cgroup); found && total-used <= cmp.Or(bySignal[admission.AllocatableMemory].Available, total) {
			add(admission.AllocatableMemory, total-used, total)
		}
	}

	// procfs does not parse the number of tasks, which follows the slash.
	var tasks int64

	load, _ := h.read("/proc/loadavg")
	_, load, _ = strings.Cut(load, "/")
	_, _ = fmt.Sscan(load, &tasks)

	limit := min(readInt(h, "/proc/sys/kernel/pid_max"), readInt(h, "/proc/sys/kernel/threads-max"))
	add("pid.available", limit-tasks, limit)

	return bySignal
}

// cgroupWorkingSet counts as the kubelet does: a cgroup's usage minus its inactive page cache.
func cgroupWorkingSet(h hostFS, cgroup string) (used int64, found bool) {
	if usage := cgroupMount + "/memory" + cgroup + "/memory.usage_in_bytes"; h.exists(usage) {
		return max(readInt(h, usage)-readCgroupStat(h, "/memory"+cgroup+"/memory.stat")["total_inactive_file"], 0), true
	}

	usage := cgroupMount + cgroup + "/memory.current"

	return max(readInt(h, usage)-readCgroupStat(h, cgroup+"/memory.stat")["inactive_file"], 0), h.exists(usage)
}

// workingSet measures the root cgroup, which has no memory.current in cgroup v2.
func workingSet(h hostFS, memory procfs.Meminfo) int64 {
	if used, _ := cgroupWorkingSet(h, ""); used > 0 {
		return used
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

func checkReservations(c *checker) findings {
	online, cpuErr := c.host.read("/sys/devices/system/cpu/online")
	cpus, parseErr := cpuset.Parse(online)
	memory, memoryErr := readProc(c.host, procfs.FS.Meminfo)
	disk, diskErr := c.host.volume(c.RootDir())

	if err := errors.Join(cpuErr, parseErr, memoryErr, diskErr); err != nil {
		return unreadableHost(fmt.Errorf("read the host's capacity: %w", err))
	}

	var found findings

	// A list of reserved CPUs replaces the reserved CPU amounts.
	if listed, _ := cpuset.Parse(c.Settings.ReservedSystemCPUs); listed.IsEmpty() {
		found = evaluateReserved(c.Launch, "cpu", "", resource.NewQuantity(int64(cpus.Size()), resource.DecimalSI))
	} else if offline := listed.Difference(cpus); !offline.IsEmpty() {
		found = blocking(c.Key("reserved-cpus", "reservedSystemCPUs"), "reservedSystemCPUs lists CPUs that are not online: %s", offline).
			fix("choose from %s", cpus)
	}

	if total := bytesOf(memory.MemTotalBytes); total > 0 {
		found = append(found, evaluateReserved(c.Launch, "memory", "memory.available", resource.NewQuantity(total, resource.BinarySI))...)
	}

	if ptr.Deref(c.Settings.LocalStorageCapacityIsolation, false) && disk.bytes > 0 {
		found = append(found, evaluateReserved(c.Launch, "ephemeral-storage", "nodefs.available", resource.NewQuantity(disk.bytes, resource.BinarySI))...)
	}

	return found.orOK("the host has more CPU, memory and disk than is reserved")
}

// evaluateReserved compares the reservations of one resource with its capacity. The finding points at the largest.
func evaluateReserved(l *launch.Launch, name, signal string, capacity *resource.Quantity) findings {
	type reservation struct {
		flag, field, entry, text string
		amount                   resource.Quantity
	}

	parse := func(flag, field, text string) reservation {
		amount, _ := resource.ParseQuantity(text)

		return reservation{flag, field, name, text, amount}
	}

	hard := l.Settings.EvictionHard[signal]
	reservations := []reservation{
		parse("kube-reserved", "kubeReserved", l.Settings.KubeReserved[name]),
		parse("system-reserved", "systemReserved", l.Settings.SystemReserved[name]),
		{"eviction-hard", "evictionHard", signal, hard, *resource.NewQuantity(admission.Threshold(hard, capacity.Value()), capacity.Format)},
	}

	var (
		sum   resource.Quantity
		terms []string
	)

	for _, r := range reservations {
		if !r.amount.IsZero() {
			sum.Add(r.amount)
			terms = append(terms, r.text+" in "+r.field)
		}
	}

	if sum.Cmp(*capacity) <= 0 {
		return nil
	}

	largest, total := slices.MaxFunc(reservations, func(a, b reservation) int { return a.amount.Cmp(b.amount) }), capacity.String()
	if capacity.Format == resource.BinarySI {
		total = fmt.Sprint(capacity.Value()>>20, "Mi")
	}

	return blocking(l.Key(largest.flag, largest.field, largest.entry), "more %s is reserved (%s) than the host's %s", name, strings.Join(terms, ", "), total).
		fix("reserve less in %s", largest.field)
}
