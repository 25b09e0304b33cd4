package statedir_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/statedir"
)

func openWith(t *testing.T, name, content string) (dir string, _ error) {
	dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))

	lock, err := statedir.Open(dir)
	if err == nil {
		require.NoError(t, lock.Close())
	}

	return dir, err
}

func TestOpenSetsAsideOnlyDamagedFiles(t *testing.T) {
	for name, c := range map[string]struct{ intact, truncated string }{
		"format":              {"1\n", ""},
		"staged.json":         {`{"record":{}}`, `{"reco`},
		"addresses":           {"192.0.2.12\n", "192.0.2.1"},
		"containerd-endpoint": {"unix:///run/containerd/containerd.sock", ""},
	} {
		dir, err := openWith(t, name, c.intact)
		require.NoError(t, err)
		assert.Empty(t, statedir.RepairsIn(dir).Recent(), name)

		for _, damaged := range []string{"", "\x00\x00", c.truncated} {
			dir, err := openWith(t, name, damaged)
			require.NoError(t, err)
			assert.FileExists(t, filepath.Join(dir, name+".aside"))
			assert.FileExists(t, filepath.Join(dir, "format"))

			warnings := xslices.Map(statedir.RepairsIn(dir).Recent(), statedir.Repair.Warning)
			require.Len(t, warnings, 1)
			assert.Contains(t, warnings[0], name+" was damaged")
		}
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	for _, later := range []string{"2\n", "2", "2\x00", "10\n", "1.1\n"} {
		dir, err := openWith(t, "format", later)
		require.ErrorContains(t, err, "run the release that wrote it")
		assert.Empty(t, statedir.RepairsIn(dir).Recent())
	}
}

func TestARepairIsShownForThreeDays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		repairs := statedir.RepairsIn(t.TempDir())
		require.NoError(t, repairs.Record("/some/file", "it was replaced"))
		require.NoError(t, os.WriteFile(filepath.Join(string(repairs), "empty"), nil, 0o600))

		time.Sleep(71 * time.Hour)
		assert.Equal(t, []string{"repaired on 2000-01-01 00:00:00 UTC: it was replaced"}, xslices.Map(repairs.Recent(), statedir.Repair.Warning))

		time.Sleep(2 * time.Hour)
		assert.Empty(t, repairs.Recent())
		assert.NoError(t, os.Remove(string(repairs)), "no record is left")
	})
}
