//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// dpkg and rpm treat a script's failure as a failed installation.
func TestInstallSucceedsWhenASystemdCommandFails(t *testing.T) {
	for _, failing := range []string{"systemd-sysusers", "systemctl"} {
		t.Run(failing, func(t *testing.T) {
			// PATH holds only these fakes, so the script cannot reach the machine's systemd.
			fakes := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(fakes, "systemd-sysusers"), []byte("#!/bin/sh\n"), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(fakes, "systemctl"), []byte("#!/bin/sh\n"), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(fakes, failing), []byte("#!/bin/sh\nexit 1\n"), 0o755))

			command := exec.CommandContext(t.Context(), "/bin/sh", "-c", serviceFunctions+"booted() { true; }; enable_unit; start_daemon")
			command.Env = []string{"PATH=" + fakes}

			out, err := command.CombinedOutput()
			require.NoError(t, err, string(out))
			assert.Contains(t, string(out), failing, "the warning names the command to run again")
		})
	}
}
