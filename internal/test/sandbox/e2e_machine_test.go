//go:build e2e && linux

package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/sysctl"
)

// machine is what a host would change if it were not isolated.
type machine struct {
	Files   map[string]string
	Cgroups []string
}

func observeMachine(t *testing.T) machine {
	t.Helper()
	m := machine{Files: map[string]string{}}
	for _, path := range []string{"/proc/self/mountinfo", "/proc/self/cgroup", "/proc/net/route", "/etc/hosts", "/etc/resolv.conf"} {
		m.Files[path] = readString(t, path)
	}
	for _, tunable := range []string{"kernel/hostname", "kernel/core_pattern", "fs/file-max", "fs/nr_open", "net/ipv4/ip_forward"} {
		m.Files[tunable] = readString(t, "/proc/sys/"+tunable)
	}
	for _, tunable := range sysctl.All() {
		m.Files[tunable.Name] = readString(t, tunable.Path())
	}
	// Other programs make cgroups meanwhile, so only the names that a host uses count.
	hostCgroup := regexp.MustCompile(`/(init\.scope|system\.slice|kubepods[^/]*|(containerd|kubelet)\.service)$`)
	m.Cgroups = slices.DeleteFunc(allCgroups(), func(dir string) bool {
		return strings.Contains(dir, dirPrefix) || !hostCgroup.MatchString(dir)
	})
	return m
}

func allCgroups() []string {
	var dirs []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// heldNetworkNamespaces lists this process's threads that are in another
// namespace than its first, and its descriptors of namespaces.
func heldNetworkNamespaces() []string {
	home, _ := os.Readlink("/proc/" + strconv.Itoa(os.Getppid()) + "/ns/net")
	threads, _ := filepath.Glob("/proc/self/task/*/ns/net")
	files, _ := filepath.Glob("/proc/self/fd/*")
	return slices.DeleteFunc(append(threads, files...), func(link string) bool {
		target, _ := os.Readlink(link)
		return !strings.HasPrefix(target, "net:") || target == home
	})
}

// liveProcess includes the start time, because PIDs are reused.
type liveProcess struct {
	pid, parent int
	started     uint64
}

func findProcess(pid int) (liveProcess, bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return liveProcess{}, false
	}
	stat, err := process.Stat()
	return liveProcess{pid: pid, parent: stat.PPID, started: stat.Starttime}, err == nil && stat.State != "Z"
}

func (p liveProcess) command() string {
	cmdline, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/cmdline")
	return strings.ReplaceAll(string(cmdline), "\x00", " ")
}

func descendants(ancestor int) []liveProcess {
	children := map[int][]liveProcess{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if p, ok := findProcess(pid); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found := children[ancestor]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

// traces is everything that a running sandbox has on the machine. Its mounts and
// namespaces are held by its processes and by its owner alone.
type traces struct {
	dir       string
	processes []liveProcess
}

func traceSandbox(t *testing.T, owner int, dir string) traces {
	t.Helper()
	tr := traces{dir: dir, processes: descendants(owner)}
	seen := strings.Join(tr.left(), "\n")
	for _, want := range []string{helperJanitor, "systemd-journald", "containerd", "kube-apiserver", "/sys/fs/cgroup/"} {
		require.Contains(t, seen, want)
	}
	return tr
}

func (tr traces) running() []string {
	var commands []string
	for _, p := range tr.processes {
		if now, ok := findProcess(p.pid); ok && now.started == p.started {
			commands = append(commands, p.command())
		}
	}
	return commands
}

func (tr traces) left() []string {
	left := slices.DeleteFunc(allCgroups(), func(dir string) bool { return filepath.Base(dir) != filepath.Base(tr.dir) })
	if _, err := os.Lstat(tr.dir); err == nil {
		left = append(left, tr.dir)
	}
	return append(left, tr.running()...)
}
