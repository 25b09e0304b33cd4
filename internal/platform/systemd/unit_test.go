package systemd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// newUnit returns a unit in a temporary directory, and the systemctl commands that it has run.
// Like systemd, the fake refuses to start a masked unit.
func newUnit(t *testing.T, properties map[string]string) (*Unit, *[]string) {
	u, commands := &Unit{Root: t.TempDir()}, &[]string{}
	u.Systemctl = func(_ context.Context, args ...string) (string, error) {
		if args[0] == "show" {
			return properties[strings.TrimPrefix(args[2], "--property=")], nil
		} else if args[0] == "start" && u.Masked() {
			return "", errors.New("the unit is masked")
		}

		*commands = append(*commands, args[0])

		return "", nil
	}

	require.NoError(t, os.MkdirAll(filepath.Dir(u.Root+maskFile), 0o700))

	return u, commands
}

func TestStopAndMask(t *testing.T) {
	u, commands := newUnit(t, nil)

	require.NoError(t, u.StopAndMask(t.Context()))
	assert.Equal(t, []string{"stop", "daemon-reload"}, *commands)
	assert.True(t, u.Masked())
	assert.Equal(t, "systemctl unmask kubelet.service", u.UnmaskCommand())

	require.NoError(t, u.Restore(t.Context(), false))
	assert.False(t, u.HasOwnFile())
}

func TestRestoreBringsBackTheUnitFile(t *testing.T) {
	for name, interrupted := range map[string]func(*Unit) error{
		"before the file is moved": func(*Unit) error { return nil },
		"before the mask is made":  func(u *Unit) error { return os.Rename(u.Root+maskFile, u.Root+backupFile) },
		"after masking":            func(u *Unit) error { return u.StopAndMask(t.Context()) },
		"after restoring":          func(u *Unit) error { return errors.Join(u.StopAndMask(t.Context()), u.Restore(t.Context(), true)) },
	} {
		u, commands := newUnit(t, nil)
		require.NoError(t, os.WriteFile(u.Root+maskFile, []byte("by hand"), 0o600))
		require.NoError(t, interrupted(u))

		*commands = nil

		require.NoError(t, u.Restore(t.Context(), true), name)
		assert.Equal(t, "by hand", string(ensure.Value(os.ReadFile(u.Root+maskFile))), name)
		assert.NoFileExists(t, u.Root+backupFile, name)
		assert.Equal(t, []string{"daemon-reload", "start"}, *commands, name)
	}
}

func TestRestoreStartsAUnitThatWasMaskedWhileRunning(t *testing.T) {
	u, commands := newUnit(t, nil)
	require.NoError(t, os.Symlink(os.DevNull, u.Root+maskFile))

	hadOwnFile := u.HasOwnFile()
	require.NoError(t, u.StopAndMask(t.Context()))

	for range 2 {
		*commands = nil

		assert.NoError(t, u.Restore(t.Context(), hadOwnFile))
		assert.Contains(t, *commands, "start")
	}
}

func TestCanStart(t *testing.T) {
	for state, want := range map[string]bool{"loaded": true, "masked": false, "not-found": false} {
		u, _ := newUnit(t, map[string]string{"LoadState": state})
		assert.Equal(t, want, u.CanStart(t.Context()), state)
	}
}

func TestAgentRestarts(t *testing.T) {
	const service = "0::/system.slice/keelson.service\n"

	for _, c := range []struct {
		cgroups, state, wantedBy, restart string
		afterReboot, afterCrash           bool
	}{
		{service, "enabled", "", "always", true, true},
		{"2:cpu:/\n1:name=systemd:/system.slice/keelson.service/agent\n", "enabled", "", "no", true, false},
		{service, "static", "multi-user.target", "always", true, true},
		{service, "disabled", "", "always", false, true},
		{service, "enabled-runtime", "multi-user.target", "always", false, true},
		{"0::/user.slice/session-1.scope\n", "enabled", "", "always", false, false},
	} {
		u, _ := newUnit(t, map[string]string{"UnitFileState": c.state, "WantedBy,RequiredBy": c.wantedBy, "Restart": c.restart})
		ensure.Value(fsutil.WriteFile(u.Root+"/proc/self/cgroup", []byte(c.cgroups), 0o600))

		afterReboot, afterCrash := u.AgentRestarts(t.Context())
		assert.Equal(t, []bool{c.afterReboot, c.afterCrash}, []bool{afterReboot, afterCrash}, c)
	}
}
