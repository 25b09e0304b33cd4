package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// LimitCPU gives the whole host a CPU quota, until it reboots. Under cgroup v1,
// the kernel then rejects a container whose own limit is higher.
func (h *Host) LimitCPU(millicores int64) error {
	// The quota is in microseconds for each default period of 100 ms.
	return h.limit("cpu", "cpu.cfs_quota_us", "cpu.max", millicores*100)
}

// LimitMemory limits the memory of the whole host, until it reboots. The
// kubelet still reports the machine's memory as the node's capacity.
func (h *Host) LimitMemory(bytes int64) error {
	return h.limit("memory", "memory.limit_in_bytes", "memory.max", bytes)
}

func (h *Host) limit(controller, v1File, v2File string, value int64) error {
	groups := h.cgroups.Groups
	if isUnified(groups) {
		return os.WriteFile(filepath.Join(groups[0].Dir, v2File), strconv.AppendInt(nil, value, 10), 0o644)
	}
	for _, group := range groups {
		if slices.Contains(strings.Split(group.Controllers, ","), controller) {
			return os.WriteFile(filepath.Join(group.Dir, v1File), strconv.AppendInt(nil, value, 10), 0o644)
		}
	}
	return fmt.Errorf("limit host %q: the %s controller is not mounted", h.Name, controller)
}
