//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// claim returns a locked sandbox directory whose record names a stand-in cgroup.
func claim(t *testing.T, base string) (dir, group string, lock *os.File) {
	t.Helper()
	dir, lock, err := claimDir(base)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	group = filepath.Join(t.TempDir(), filepath.Base(dir))
	require.NoError(t, os.MkdirAll(group+"/host0/kubepods", 0o755))
	require.NoError(t, writeJSON(filepath.Join(dir, cgroupRecord), cgroupPlan{Groups: []cgroup{{Dir: group}}}))
	return dir, group, lock
}

func TestSweepTakesOnlyAbandonedSandboxes(t *testing.T) {
	base := t.TempDir()
	live, liveGroup, _ := claim(t, base)
	dead, deadGroup, lock := claim(t, base)
	require.NoError(t, lock.Close())
	halfMade := filepath.Join(base, dirPrefix+"1")
	require.NoError(t, writeFile(filepath.Join(halfMade, cgroupRecord), []byte(`{"Gro`), 0o600))
	notes, link := filepath.Join(base, dirPrefix+"notes"), filepath.Join(base, dirPrefix+"2")
	require.NoError(t, os.Mkdir(notes, 0o755))
	require.NoError(t, os.Symlink(notes, link))

	require.NoError(t, sweep(base))

	for _, gone := range []string{dead, deadGroup, halfMade} {
		assert.NoDirExists(t, gone)
	}
	for _, kept := range []string{live, liveGroup, notes} {
		assert.DirExists(t, kept)
	}
	assert.FileExists(t, link)
}

func TestSweepRefusesARecordOfForeignCgroups(t *testing.T) {
	base, foreign := t.TempDir(), t.TempDir()
	dir, _, lock := claim(t, base)
	require.NoError(t, writeJSON(filepath.Join(dir, cgroupRecord), cgroupPlan{Groups: []cgroup{{Dir: foreign}}}))
	require.NoError(t, lock.Close())

	require.ErrorContains(t, sweep(base), "not that sandbox's")
	assert.DirExists(t, foreign)
}
