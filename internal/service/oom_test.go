package service

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOOMKillsAreReadFromTheKubeletsCgroup(t *testing.T) {
	const host, v2, v1, later = "proc/vmstat", "sys/fs/cgroup/a/memory.events", "sys/fs/cgroup/memory/a/memory.oom_control", "sys/fs/cgroup/b/memory.events"

	type counts map[string]int

	for name, test := range map[string]struct {
		before, after counts
		want          string
	}{
		"cgroup v2":                {counts{v2: 1}, counts{v2: 2}, "/a"},
		"cgroup v1":                {counts{v1: 0}, counts{v1: 1}, "/a"},
		"an earlier kill":          {counts{v2: 1}, counts{v2: 1}, ""},
		"a pod was killed":         {counts{v2: 0, host: 0}, counts{v2: 0, host: 1}, ""},
		"it moved to a new cgroup": {counts{v2: 0}, counts{v2: 0, later: 1}, "/b"},
		"it moved, with no kill":   {counts{v2: 0}, counts{v2: 0, later: 0}, ""},
		"its cgroup is gone":       {counts{v2: 0, host: 4}, counts{host: 5}, "/a"},
		"gone, with no kill":       {counts{v2: 0, host: 4}, counts{host: 4}, ""},
	} {
		root := filepath.Join(t.TempDir(), "root")
		write := func(files counts) {
			require.NoError(t, os.RemoveAll(root))

			for file, count := range files {
				require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(file)), 0o700))
				require.NoError(t, os.WriteFile(filepath.Join(root, file), fmt.Appendf(nil, "oom_kill_disable 0\noom 9\noom_kill %d\n", count), 0o600))
			}
		}

		write(test.before)
		watch := watchOOM(root, "/a", "/b")
		write(test.after)

		if cgroup, killed := watch(); assert.Equal(t, test.want != "", killed, name) && killed {
			assert.Equal(t, test.want, cgroup, name)
		}
	}
}
