package service

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/service/runner"
)

// OOMWatch reports whether the kernel has OOM-killed a process in the kubelet's cgroup since the watch began.
// Exit statuses do not tell, and the kernel's log has the PIDs of another namespace if the agent is in a container.
type OOMWatch func() (cgroup string, killed bool)

// explain returns nil unless the exit was an OOM kill. The signal of a reattached kubelet is not known.
func (w OOMWatch) explain(exit runner.Exit) error {
	if exit.Signal != syscall.SIGKILL && exit != (runner.Exit{Code: -1}) {
		return nil
	}

	if cgroup, killed := w(); killed {
		return reason.With(reason.KubeletOOMKilled, fmt.Errorf("OOM-killed in the cgroup %s", cgroup))
	}

	return nil
}

func (m *lifecycle) watchOOM() {
	var laterCgroup string
	if m.current != nil {
		laterCgroup = m.current.Settings.KubeletCgroups
	}

	m.kubelet.oom = m.deps.Probes.WatchOOM(m.kubelet.Info().PID, laterCgroup)
}

// WatchOOM implements Probes.
func (Sockets) WatchOOM(pid int, laterCgroup string) OOMWatch {
	return watchOOM("/", memoryCgroup(pid), laterCgroup)
}

// watchOOM reads the kernel's files below root.
func watchOOM(root, cgroup, laterCgroup string) OOMWatch {
	inCgroup := func(name string) int {
		return max(oomKills(path.Join(root, "sys/fs/cgroup", name, "memory.events")), oomKills(path.Join(root, "sys/fs/cgroup/memory", name, "memory.oom_control")))
	}
	onHost := func() int { return oomKills(path.Join(root, "proc/vmstat")) }

	hostBefore, before := onHost(), map[string]int{cgroup: inCgroup(cgroup)}
	if laterCgroup != "" {
		before[laterCgroup] = inCgroup(laterCgroup)
	}

	return func() (string, bool) {
		for name, count := range before {
			if inCgroup(name) > max(count, 0) {
				return name, true
			}
		}

		// A container's cgroup is removed with it, which leaves only the host's count.
		return cgroup, inCgroup(cgroup) < 0 && onHost() > hostBefore
	}
}

// oomKills returns -1 if the file has no such count.
func oomKills(file string) int {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), "\noom_kill ")
	number, _, _ := strings.Cut(rest, "\n")

	if count, err := strconv.Atoi(number); err == nil {
		return count
	}

	return -1
}

// memoryCgroup prefers cgroup v1, because a host with both has its controllers there.
func memoryCgroup(pid int) (name string) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return "/"
	}

	cgroups, _ := process.Cgroups()
	for _, cgroup := range cgroups {
		if slices.Contains(cgroup.Controllers, "memory") {
			return cgroup.Path
		} else if cgroup.HierarchyID == 0 {
			name = cgroup.Path
		}
	}

	return name
}
