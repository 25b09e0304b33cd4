//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestResolveInStaysUnderTheRoot(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(root+"/var", 0o755))
	for link, target := range map[string]string{
		"var/run": "../run", "var/absolute": "/etc/passwd", "var/up": "../../../etc", "var/chain": "/var/run/x", "loop": "loop",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(root, link)))
	}
	for path, want := range map[string]string{
		"/":               "/",
		"not/there":       "/not/there",
		"/../../etc":      "/etc",
		"/var/run/a.sock": "/run/a.sock",
		"/var/run/../etc": "/etc",
		"/var/absolute":   "/etc/passwd",
		"/var/up/hosts":   "/etc/hosts",
		"/var/chain":      "/run/x",
		"/loop/x":         "/dev/null/too-many-links",
	} {
		assert.Equal(t, root+want, resolveIn(root, path), path)
	}
}
