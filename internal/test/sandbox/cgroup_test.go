//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	v2Mount     = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	hybridMount = "31 30 0:27 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n"
	v1Mounts    = `30 23 0:26 / /sys/fs/cgroup ro - tmpfs tmpfs ro,mode=755
32 30 0:28 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd
33 30 0:29 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
34 30 0:30 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
35 30 0:31 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
`
	v1Membership = "3:memory:/docker/abc/job\n2:cpu,cpuacct:/\n1:name=systemd:/a:b.scope\n0::/a.scope\n"
)

func v1Groups() []cgroup {
	return []cgroup{
		{"memory", "/sys/fs/cgroup/memory", "/sys/fs/cgroup/memory/job"},
		{"cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct"},
		{"name=systemd", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/systemd/a:b.scope"},
	}
}

// parseMemberships parses the contents of /proc/PID/cgroup.
func parseMemberships(t *testing.T, text string) []procfs.Cgroup {
	t.Helper()
	proc := t.TempDir()
	require.NoError(t, writeFile(proc+"/1/cgroup", []byte(text), 0o644))
	return ensure.Value(ensure.Value(ensure.Value(procfs.NewFS(proc)).Proc(1)).Cgroups())
}

func TestLocateCgroups(t *testing.T) {
	v2 := []cgroup{{"", "/sys/fs/cgroup", "/sys/fs/cgroup/a.scope"}}
	for name, tc := range map[string]struct {
		membership, mountinfo string
		want                  []cgroup
		err                   string
	}{
		"v2":                     {membership: "0::/a.scope\n", mountinfo: v2Mount, want: v2},
		"v2 with a stray v1":     {membership: "1:net_cls:/\n0::/a.scope\n", mountinfo: v2Mount, want: v2},
		"v1":                     {membership: v1Membership, mountinfo: v1Mounts, want: v1Groups()},
		"hybrid":                 {membership: v1Membership, mountinfo: v1Mounts + hybridMount, want: append(v1Groups(), cgroup{"", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/unified/a.scope"})},
		"v1 hierarchy unmounted": {membership: "4:pids:/\n" + v1Membership, mountinfo: v1Mounts, err: "not mounted: pids"},
		"nothing mounted":        {membership: "0::/\n", err: "neither v2 nor"},
	} {
		t.Run(name, func(t *testing.T) {
			mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(tc.mountinfo), nil)
			require.NoError(t, err)
			got, err := locateCgroups(parseMemberships(t, tc.membership), mounts)
			if tc.err != "" {
				require.ErrorContains(t, err, tc.err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tc.want, got)
		})
	}
}

func TestCgroupMounts(t *testing.T) {
	assert.Equal(t, []cgroupMount{{fsType: "cgroup2", target: "/sys/fs/cgroup"}}, cgroupMounts([]cgroup{{}}))

	v1 := []cgroupMount{
		{"tmpfs", "/sys/fs/cgroup", "mode=755", nil},
		{"cgroup", "/sys/fs/cgroup/memory", "memory", nil},
		{"cgroup", "/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct", []string{"/sys/fs/cgroup/cpu", "/sys/fs/cgroup/cpuacct"}},
		{"cgroup", "/sys/fs/cgroup/systemd", "none,name=systemd", nil},
		{"tmpfs", "/sys/fs/cgroup/unified", "mode=555", nil},
	}
	assert.Equal(t, v1, cgroupMounts(v1Groups()))

	v1[4] = cgroupMount{fsType: "cgroup2", target: "/sys/fs/cgroup/unified"}
	assert.Equal(t, v1, cgroupMounts(append(v1Groups(), cgroup{})))
}

// v2Fixture lays out a login session's cgroups, given the controllers that each level enables.
func v2Fixture(t *testing.T, available, root, slice string) cgroup {
	t.Helper()
	mount := t.TempDir()
	for path, content := range map[string]string{
		"cgroup.controllers":                              available,
		"cgroup.subtree_control":                          root,
		"user.slice/cgroup.subtree_control":               slice,
		"user.slice/session.scope/cgroup.subtree_control": "",
	} {
		require.NoError(t, writeFile(filepath.Join(mount, path), []byte(content+"\n"), 0o644))
	}
	return cgroup{Mount: mount, Dir: filepath.Join(mount, "user.slice/session.scope")}
}

func TestPlanCgroupsV2(t *testing.T) {
	const all = "cpuset cpu io memory pids"
	for name, tc := range map[string]struct {
		available, root, slice string
		parent                 string
		enable                 []string
	}{
		"nearest ancestor":        {all, all, all, "user.slice", nil},
		"slice lacks cpuset":      {all, all, "cpu memory pids", "", nil},
		"root lacks two":          {all, "memory pids", "memory pids", "", []string{"cpu", "cpuset"}},
		"kernel without a cpuset": {"cpu memory pids", "cpu memory pids", "cpu memory pids", "user.slice", nil},
	} {
		t.Run(name, func(t *testing.T) {
			own := v2Fixture(t, tc.available, tc.root, tc.slice)
			plan, err := planCgroups([]cgroup{own}, "box")
			require.NoError(t, err)
			assert.Equal(t, []cgroup{{Mount: own.Mount, Dir: filepath.Join(own.Mount, tc.parent, "box")}}, plan.Groups)
			assert.ElementsMatch(t, tc.enable, plan.Enable)
		})
	}

	_, err := planCgroups([]cgroup{v2Fixture(t, "cpu pids", "", "")}, "box")
	require.ErrorContains(t, err, "lacks controllers that a kubelet needs: memory")
}

func TestPlanCgroupsV1StaysBelowTheCaller(t *testing.T) {
	own := append(v1Groups(), cgroup{Dir: "/sys/fs/cgroup/unified/a.scope"})
	plan, err := planCgroups(own, "box")
	require.NoError(t, err)
	require.Len(t, plan.Groups, len(own))
	for i, group := range plan.Groups {
		assert.Equal(t, own[i].Dir+"/box", group.Dir)
	}
}

func TestV2ControllersAreEnabledAndDisabledAgain(t *testing.T) {
	own := v2Fixture(t, "cpu memory pids", "memory pids", "")
	plan, err := planCgroups([]cgroup{own}, "box")
	require.NoError(t, err)
	require.NoError(t, plan.create())
	assert.Equal(t, "+cpu", readString(t, own.Mount+"/cgroup.subtree_control"))

	box := own.Mount + "/box"
	require.NoError(t, os.WriteFile(box+"/cgroup.controllers", []byte("cpu memory pids\n"), 0o644))
	require.NoError(t, plan.delegate())
	assert.Equal(t, "+cpu +memory +pids", readString(t, box+"/cgroup.subtree_control"))
	require.NoError(t, plan.child("host0").create())
	assert.NoFileExists(t, box+"/host0/cgroup.subtree_control", "a host's init process must be able to join its cgroup")

	// The kernel removes a real cgroup's files with the cgroup.
	require.NoError(t, os.Remove(box+"/cgroup.controllers"))
	require.NoError(t, os.Remove(box+"/cgroup.subtree_control"))
	require.NoError(t, plan.remove())
	assert.NoDirExists(t, box)
	assert.Equal(t, "-cpu", readString(t, own.Mount+"/cgroup.subtree_control"))
}

func readString(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}
