package fsutil_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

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

func TestModified(t *testing.T) {
	name, date := filepath.Join(t.TempDir(), "file"), time.Unix(1, 0)
	keepDate := func(err error) error { return errors.Join(err, os.Chtimes(name, date, date)) }

	for i, change := range []func() error{
		func() error { return keepDate(os.WriteFile(name, []byte("a"), 0o600)) },
		func() error { return keepDate(fsutil.Copy(name, strings.NewReader("b"), 0o600)) },
		func() error { return keepDate(os.Truncate(name, 0)) },
		func() error { return os.Chmod(name, 0o400) },
		func() error { return os.Chtimes(name, date, date.Add(time.Second)) },
		func() error { return os.Remove(name) },
	} {
		before, _ := os.Stat(name)
		again, _ := os.Stat(name)
		assert.False(t, fsutil.Modified(before, again), i)

		require.NoError(t, change())

		after, _ := os.Stat(name)
		assert.True(t, fsutil.Modified(before, after), i)
	}
}
