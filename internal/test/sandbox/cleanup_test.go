//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lockedSandbox returns a locked sandbox directory whose record names a fake cgroup.
func lockedSandbox(t *testing.T, base string) (dir, group string, lock *os.File) {
	t.Helper()
	dir, lock, err := createLockedDir(base)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	group = filepath.Join(t.TempDir(), filepath.Base(dir))
	require.NoError(t, os.MkdirAll(group+"/host0/kubepods", 0o755))
	require.NoError(t, writeCgroupRecord(dir, cgroupPlan{Groups: []cgroup{{Dir: group}}}))
	return dir, group, lock
}

func TestOnlyAbandonedSandboxesAreRemoved(t *testing.T) {
	base := t.TempDir()
	live, liveGroup, _ := lockedSandbox(t, base)
	dead, deadGroup, lock := lockedSandbox(t, base)
	require.NoError(t, lock.Close())
	halfMade := filepath.Join(base, dirPrefix+"1")
	require.NoError(t, writeFile(filepath.Join(halfMade, cgroupRecord), []byte(`{"Gro`), 0o600))
	notes, link := filepath.Join(base, dirPrefix+"notes"), filepath.Join(base, dirPrefix+"2")
	require.NoError(t, os.Mkdir(notes, 0o755))
	require.NoError(t, os.Symlink(notes, link))

	require.NoError(t, removeAbandoned(base))

	for _, gone := range []string{dead, deadGroup, halfMade} {
		assert.NoDirExists(t, gone)
	}
	for _, kept := range []string{live, liveGroup, notes} {
		assert.DirExists(t, kept)
	}
	assert.FileExists(t, link)
}

func TestARecordOfUnrelatedCgroupsIsRejected(t *testing.T) {
	base, foreign := t.TempDir(), t.TempDir()
	dir, _, lock := lockedSandbox(t, base)
	require.NoError(t, writeCgroupRecord(dir, cgroupPlan{Groups: []cgroup{{Dir: foreign}}}))
	require.NoError(t, lock.Close())

	require.ErrorContains(t, removeAbandoned(base), "does not belong to that sandbox")
	assert.DirExists(t, foreign)
}
