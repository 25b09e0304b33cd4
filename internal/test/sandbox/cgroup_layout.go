package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// cgroup is one cgroup in one hierarchy.
type cgroup struct {
	Controllers string // as in /proc/PID/cgroup: "cpu,cpuacct", "name=systemd", or "" for v2
	Mount       string // where the machine has the hierarchy mounted
	Dir         string
}

func (c cgroup) isV2() bool { return c.Controllers == "" }

// cgroupsOf returns the cgroups of a process, given by pid or as "self".
func cgroupsOf(pid string) ([]cgroup, error) {
	membership, err := os.ReadFile("/proc/" + pid + "/cgroup")
	if err != nil {
		return nil, err
	}
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return parseCgroups(string(membership), string(mountinfo))
}

// isUnified tells pure v2 from v1, which may have a v2 hierarchy beside it.
func isUnified(groups []cgroup) bool { return len(groups) == 1 && groups[0].isV2() }

// parseCgroups returns the one v2 cgroup, or under v1 a cgroup for each hierarchy.
func parseCgroups(membership, mountinfo string) ([]cgroup, error) {
	var groups []cgroup
	var hidden []string
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			return nil, fmt.Errorf("parse cgroup membership %q", line)
		}
		if group, ok := locateCgroup(fields[1], fields[2], mountinfo); ok {
			groups = append(groups, group)
		} else if fields[1] != "" && !strings.HasPrefix(fields[1], "name=") {
			hidden = append(hidden, fields[1])
		}
	}
	hasMemory := func(c cgroup) bool { return slices.Contains(strings.Split(c.Controllers, ","), "memory") }
	if slices.ContainsFunc(groups, hasMemory) {
		if len(hidden) > 0 {
			// The host's systemd would mount them, and work in the caller's cgroups.
			return nil, fmt.Errorf("find cgroups: these v1 hierarchies are not mounted: %s", strings.Join(hidden, " "))
		}
		return groups, nil
	}
	if i := slices.IndexFunc(groups, cgroup.isV2); i >= 0 {
		return groups[i : i+1], nil
	}
	return nil, errors.New("find cgroups: neither v2 nor v1's memory controller is mounted")
}

func locateCgroup(controllers, path, mountinfo string) (cgroup, bool) {
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, super := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(super) < 3 || !isHierarchy(controllers, super[0], super[2]) {
			continue
		}
		// In a container the mount may show only a subtree.
		if rel, err := filepath.Rel(mount[3], path); err == nil && filepath.IsLocal(rel) {
			return cgroup{Controllers: controllers, Mount: mount[4], Dir: filepath.Join(mount[4], rel)}, true
		}
	}
	return cgroup{}, false
}

func isHierarchy(controllers, fsType, options string) bool {
	if controllers == "" {
		return fsType == "cgroup2"
	}
	first, _, _ := strings.Cut(controllers, ",")
	return fsType == "cgroup" && slices.Contains(strings.Split(options, ","), first)
}

// v2Parent picks the cgroup to put a sandbox under, and the controllers that
// have to be enabled there first.
//
// A v2 cgroup with processes cannot hand controllers to children, which rules
// out the caller's own unless it is the root. So this takes the nearest one
// that already hands down all that a kubelet uses, or else the root.
func v2Parent(own cgroup) (dir string, enable []string, err error) {
	available, err := readWords(filepath.Join(own.Mount, "cgroup.controllers"))
	if err != nil {
		return "", nil, err
	}
	wanted := []string{"cpu", "memory", "pids"}
	if lacking := without(wanted, available); len(lacking) > 0 {
		return "", nil, fmt.Errorf("%s lacks controllers that a kubelet needs: %s", own.Mount, strings.Join(lacking, ", "))
	}
	if slices.Contains(available, "cpuset") {
		wanted = append(wanted, "cpuset") // for the static CPU manager
	}
	for dir = own.Dir; ; dir = filepath.Dir(dir) {
		enabled, err := readWords(filepath.Join(dir, "cgroup.subtree_control"))
		if err != nil {
			return "", nil, err
		}
		if enable = without(wanted, enabled); len(enable) == 0 || dir == own.Mount {
			return dir, enable, nil
		}
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func readWords(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	return strings.Fields(string(data)), err
}

// cgroupMount is a mount that a host needs to see its cgroups.
type cgroupMount struct {
	fsType, target, options string
	aliases                 []string // links to target, one for each controller that shares it
}

func cgroupMounts(groups []cgroup) []cgroupMount {
	const base = "/sys/fs/cgroup"
	if isUnified(groups) {
		return []cgroupMount{{fsType: "cgroup2", target: base}}
	}
	mounts := []cgroupMount{{fsType: "tmpfs", target: base, options: "mode=755"}}
	// Unless something is mounted there, systemd mounts v2, where the host has no cgroup of its own.
	hybrid := cgroupMount{fsType: "tmpfs", target: base + "/unified", options: "mode=555"}
	for _, group := range groups {
		if group.isV2() {
			hybrid = cgroupMount{fsType: "cgroup2", target: hybrid.target}
			continue
		}
		name, named := strings.CutPrefix(group.Controllers, "name=")
		m := cgroupMount{fsType: "cgroup", target: base + "/" + name, options: group.Controllers}
		if named {
			m.options = "none," + m.options
		}
		for _, controller := range without(strings.Split(name, ","), []string{name}) {
			m.aliases = append(m.aliases, base+"/"+controller)
		}
		mounts = append(mounts, m)
	}
	return append(mounts, hybrid)
}
