package fsutil_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

func TestWritesOnlyWhatDiffers(t *testing.T) {
	name := filepath.Join(t.TempDir(), "a", "b", "file")

	for _, step := range []struct {
		data  string
		mode  os.FileMode
		wrote bool
	}{{"one", 0o644, true}, {"one", 0o644, false}, {"two", 0o644, true}, {"two", 0o600, true}} {
		wrote, err := fsutil.WriteFile(name, []byte(step.data), step.mode)
		require.NoError(t, err)
		assert.Equal(t, step.wrote, wrote, step)

		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, step.mode, info.Mode())
	}
}

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(name, []byte("old"), 0o600))

	err := fsutil.Copy(name, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("broken"))), 0o600)
	require.ErrorContains(t, err, "broken")

	data, err := os.ReadFile(name)
	require.NoError(t, err)
	assert.Equal(t, "old", string(data))

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}
