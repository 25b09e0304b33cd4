package configdir_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

func write(name, text string) configdir.Edit { return configdir.Edit{Name: name, Data: []byte(text)} }

func filesOf(edits ...configdir.Edit) configdir.Files { return configdir.Files{}.With(edits...) }

// newDir returns a directory with a base config, and the path of a patch in it.
func newDir(t *testing.T, patchText string) (configdir.Dir, string) {
	t.Helper()

	dir := configdir.Dir{Path: t.TempDir(), Disk: fsutil.Private{}}
	patch := filepath.Join(dir.Path, "patches", "a.yaml")
	require.NoError(t, dir.Write(configdir.Edits{write(dir.Base(), "base"), write(patch, patchText)}))

	return dir, patch
}

func read(t *testing.T, dir configdir.Dir) configdir.Files {
	t.Helper()

	files, problems := dir.Read()
	require.NoError(t, problems.Err())

	return files
}

func TestDiffLeadsFromOneSetOfFilesToAnother(t *testing.T) {
	from := filesOf(write("/c", "old"), write("/a", "same"), write("/d", "removed"))
	to := filesOf(write("/a", "same"), write("/b", ""), write("/c", "new"))
	edits := from.Diff(to)

	assert.Equal(t, configdir.Edits{write("/b", ""), write("/c", "new"), {Name: "/d", Remove: true}}, edits)
	assert.Equal(t, to, from.With(edits...))
	assert.Empty(t, to.Diff(to))
	assert.True(t, edits.Affects("/d"))
	assert.False(t, edits.Affects("/a"))
}

func TestChecksumDependsOnlyOnTheEffect(t *testing.T) {
	sum := configdir.Edits{write("/a", "")}.Checksum()

	assert.Equal(t, sum, configdir.Edits{{Name: "/a", OldChecksum: "x"}}.Checksum())

	for _, other := range []configdir.Edit{write("/b", ""), write("/a", "x"), {Name: "/a", Remove: true}} {
		assert.NotEqual(t, sum, configdir.Edits{other}.Checksum(), other)
	}
}

func TestPatchNames(t *testing.T) {
	dir, existing := configdir.Dir{Path: "/etc/k"}, filesOf(write("/etc/k/patches/old.json", ""))

	for name, want := range map[string]string{"new": "new.yaml", "old": "old.json", "old.YML": "old.YML", "v1.2": "v1.2.yaml"} {
		path, err := dir.Patch(name, existing)
		require.NoError(t, err)
		assert.Equal(t, "/etc/k/patches/"+want, path)
	}

	for _, name := range []string{"", ".hidden", "../config", "a/b", `a\b`, "a\nb", "\xff", strings.Repeat("a", 201)} {
		_, err := dir.Patch(name, existing)
		assert.ErrorContains(t, err, "cannot name a patch", name)
	}
}

func TestRebase(t *testing.T) {
	files := filesOf(write("/old/config.yaml", ""), write("/old/patches/a.yaml", ""))
	edits := configdir.Edits{{Name: "/old/patches/a.yaml", Backup: "/old/patches/.a"}}

	configdir.Dir{Path: "/new"}.Rebase(files, edits)
	assert.Equal(t, filesOf(write("/new/config.yaml", ""), write("/new/patches/a.yaml", "")), files)
	assert.Equal(t, configdir.Edits{{Name: "/new/patches/a.yaml", Backup: "/new/patches/.a"}}, edits)
}

func TestReadReturnsPatchesWithoutABaseConfig(t *testing.T) {
	dir, patch := newDir(t, "text")
	require.NoError(t, os.Remove(dir.Base()))

	assert.Equal(t, filesOf(write(patch, "text")), read(t, dir))
}

func TestWriteCanBeRepeated(t *testing.T) {
	dir, patch := newDir(t, "old")
	found := read(t, dir)
	added := filepath.Join(dir.Path, "patches", "b.yaml")

	plain, overwriting := configdir.Prepare(configdir.Edits{write(dir.Base(), "base"), {Name: patch, Remove: true}, write(added, "new")}, found, found, time.Now())
	assert.Equal(t, []string{patch, added}, plain.Names())
	assert.Empty(t, overwriting)
	require.NoError(t, dir.Probe(plain))

	for range 2 {
		require.NoError(t, dir.Write(plain))
		assert.Equal(t, filesOf(write(dir.Base(), "base"), write(added, "new")), read(t, dir))
	}
}

func TestAManualEditBeforePrepareIsBackedUp(t *testing.T) {
	dir, patch := newDir(t, "manual")

	plain, overwriting := configdir.Prepare(configdir.Edits{write(patch, "new")}, read(t, dir), filesOf(write(patch, "known")), time.Now())
	assert.Empty(t, plain)
	require.Len(t, overwriting, 1)
	require.NoError(t, dir.Write(overwriting))

	backup, err := os.ReadFile(overwriting[0].Backup)
	require.NoError(t, err)
	assert.Equal(t, "manual", string(backup))
	assert.Equal(t, filesOf(write(dir.Base(), "base"), write(patch, "new")), read(t, dir), "the backup must not be read as a patch")
}

func TestAManualEditAfterPrepareIsKept(t *testing.T) {
	dir, patch := newDir(t, "old")
	found := read(t, dir)
	edits, _ := configdir.Prepare(configdir.Edits{write(patch, "new")}, found, found, time.Now())

	require.Len(t, edits, 1)
	require.NoError(t, os.WriteFile(patch, []byte("manual"), 0o600))
	require.NoError(t, dir.Write(edits))
	assert.True(t, read(t, dir).Has(write(patch, "manual")))
}

func TestBaseNames(t *testing.T) {
	assert.Equal(t, "a.yaml, nodepatch/b", configdir.BaseNames([]string{"/etc/k/patches/a.yaml", "nodepatch/b"}))
}
