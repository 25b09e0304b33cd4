package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
)

// cgroup is one cgroup in one hierarchy.
type cgroup struct {
	Controllers string // as in /proc/PID/cgroup: "cpu,cpuacct", "name=systemd", or "" for v2
	Mount       string // where the machine has the hierarchy mounted
	Dir         string
}

func (c cgroup) isV2() bool { return c.Controllers == "" }

func cgroupsOf(pid int) ([]cgroup, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil, err
	}
	memberships, cgroupsErr := process.Cgroups()
	mounts, mountsErr := mountinfo.GetMounts(nil)
	if err := errors.Join(cgroupsErr, mountsErr); err != nil {
		return nil, err
	}
	return locateCgroups(memberships, mounts)
}

// isUnified reports whether the machine uses v2 alone. v1 may have a v2 hierarchy beside it.
func isUnified(groups []cgroup) bool { return len(groups) == 1 && groups[0].isV2() }

// locateCgroups returns the one v2 cgroup, or under v1 a cgroup for each hierarchy.
func locateCgroups(memberships []procfs.Cgroup, mounts []*mountinfo.Info) ([]cgroup, error) {
	var groups []cgroup
	var hidden []string
	for _, membership := range memberships {
		if group, ok := locateCgroup(membership, mounts); ok {
			groups = append(groups, group)
		} else if !group.isV2() && !strings.HasPrefix(group.Controllers, "name=") {
			hidden = append(hidden, group.Controllers)
		}
	}
	hasMemory := func(c cgroup) bool { return slices.Contains(strings.Split(c.Controllers, ","), "memory") }
	if slices.ContainsFunc(groups, hasMemory) {
		if len(hidden) > 0 {
			// The host's systemd would mount them, and then change the caller's cgroups.
			return nil, fmt.Errorf("find cgroups: these v1 hierarchies are not mounted: %s", strings.Join(hidden, " "))
		}
		return groups, nil
	}
	if i := slices.IndexFunc(groups, cgroup.isV2); i >= 0 {
		return groups[i : i+1], nil
	}
	return nil, errors.New("find cgroups: neither v2 nor v1's memory controller is mounted")
}

func locateCgroup(membership procfs.Cgroup, mounts []*mountinfo.Info) (cgroup, bool) {
	group := cgroup{Controllers: strings.Join(membership.Controllers, ",")}
	for _, mount := range mounts {
		sameHierarchy := mount.FSType == "cgroup2"
		if !group.isV2() {
			sameHierarchy = mount.FSType == "cgroup" && slices.Contains(strings.Split(mount.VFSOptions, ","), membership.Controllers[0])
		}
		// In a container the mount may show only a subtree.
		if rel, err := filepath.Rel(mount.Root, membership.Path); sameHierarchy && err == nil && filepath.IsLocal(rel) {
			return cgroup{group.Controllers, mount.Mountpoint, filepath.Join(mount.Mountpoint, rel)}, true
		}
	}
	return group, false
}

// v2Parent picks the cgroup to put a sandbox under, and the controllers that
// have to be enabled there first.
//
// A v2 cgroup with processes cannot enable controllers for its children, which
// rules out the caller's own unless it is the root. So this picks the nearest
// ancestor that already enables every controller a kubelet uses, or else the root.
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
	// If nothing is mounted there, systemd mounts the v2 hierarchy, in which the host has no cgroup of its own.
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
