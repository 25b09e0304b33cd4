//go:build linux

package journal

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/platform/unitfile"
	"github.com/keelson-project/keelson/internal/service/runner/proc"
)

const (
	// Unit is the transient unit that runs relay.sh.
	Unit       = "keelson-kubelet-log.service"
	fifoPath   = "/run/keelson/log-relay.fifo"
	scriptPath = "/run/keelson/log-relay.sh"
)

//go:embed relay.sh
var relayScript string

// openFIFO opens it for reading too, so that neither this nor a write fails while the unit restarts.
func openFIFO(name string) (*os.File, error) {
	if err := fsutil.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return nil, err
	}

	if err := syscall.Mkfifo(name, 0o600); err != nil && !os.IsExist(err) {
		return nil, fmt.Errorf("create %s: %w", name, err)
	}

	return os.OpenFile(name, os.O_RDWR, 0)
}

func relayEnvironment(fifo, stateDir string) []string {
	return []string{"FIFO=" + fifo, "LOG=" + string(kubeletlog.In(stateDir)), fmt.Sprint("MAX_SIZE=", kubeletlog.MaxSize), "STATE_DIR=" + stateDir}
}

// unitArguments are those of systemd-run.
func unitArguments(stateDir string) []string {
	args := []string{"--quiet", "--collect", "--unit=" + Unit, "--description=Keelson's relay and rotation of the kubelet's log"}

	for _, property := range []string{
		// `journalctl -u` also matches this field in root's entries.
		"StandardOutput=journal", "SyslogIdentifier=kubelet", "LogExtraFields=OBJECT_SYSTEMD_UNIT=" + systemd.Kubelet,
		// This is journald's default rate, over a period that has room for both log files at once.
		"LogRateLimitIntervalSec=15min", "LogRateLimitBurst=300000",
		// At a shutdown, it stops after the daemon.
		"Before=" + unitfile.Name,
		"Restart=on-failure", "RestartSec=1", "StartLimitIntervalSec=0", "KillMode=mixed", "TimeoutStopSec=10", "UMask=0077",
	} {
		args = append(args, "--property="+property)
	}

	for _, variable := range relayEnvironment(fifoPath, stateDir) {
		args = append(args, "--setenv="+variable)
	}

	return append(args, "/bin/sh", scriptPath)
}

// startUnit replaces the unit that an earlier daemon left, after a delay that leaves the CPU to a kubelet that
// is starting. One process does all three steps, and outlives this daemon, so that a daemon that crashes at
// each start does not leave the log without rotation.
func startUnit(ctx context.Context, stateDir string) error {
	const script = `sleep 2; systemctl stop "$0" 2>/dev/null; exec systemd-run "$@"`

	if _, err := fsutil.WriteFile(scriptPath, []byte(relayScript), 0o600); err != nil {
		return err
	}

	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", append([]string{"-c", script, Unit}, unitArguments(stateDir)...)...)
	cmd.Env = proc.Inherited()

	done := make(chan error, 1)

	go func() {
		output, err := cmd.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("start %s: %w: %s", Unit, err, bytes.TrimSpace(output))
		}

		done <- err
	}()

	// systemd delays the command while the daemon is being stopped, so the daemon must not wait for it then.
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
