// Package systemd reads, stops, masks and restores kubelet.service, the unit that runs another tool's kubelet.
package systemd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// Kubelet is the unit's name.
const Kubelet = "kubelet.service"

// The mask replaces any unit file that was installed by hand, so that file is first moved to backupFile.
const (
	maskFile   = "/etc/systemd/system/" + Kubelet
	backupFile = maskFile + ".keelson-aside"
)

// Unit controls kubelet.service.
type Unit struct {
	// Root is prepended to file paths. It is empty except in tests.
	Root      string
	Systemctl func(ctx context.Context, args ...string) (string, error)
}

// Systemctl runs systemctl and returns its output.
func Systemctl(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer

	command := exec.CommandContext(ctx, "systemctl", args...)
	command.Stderr = &stderr

	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}

	return strings.TrimSpace(string(out)), nil
}

// MainPID returns the PID of the unit's kubelet, or 0 if it is not running.
func (u Unit) MainPID(ctx context.Context) (int, error) {
	text, err := u.Systemctl(ctx, "show", "--value", "--property=MainPID", Kubelet)
	if err != nil {
		return 0, err
	}

	return strconv.Atoi(text)
}

// show returns "" if systemctl fails.
func (u Unit) show(ctx context.Context, unit, properties string) string {
	text, _ := u.Systemctl(ctx, "show", "--value", "--property="+properties, unit)

	return text
}

// AgentRestarts reports whether systemd would start the calling process again after a reboot, and after a crash.
func (u Unit) AgentRestarts(ctx context.Context) (afterReboot, afterCrash bool) {
	cgroups, _ := os.ReadFile(u.Root + "/proc/self/cgroup")

	match := regexp.MustCompile(`(?m)^\d+:(?:name=systemd)?:.*/([^/]+\.service)(?:/[^/.]*)?$`).FindSubmatch(cgroups)
	if match == nil {
		return false, false
	}

	agent := string(match[1])

	return u.StartsAtBoot(ctx, agent), u.show(ctx, agent, "Restart") != "no"
}

// StartsAtBoot reports whether a unit is enabled, or another one pulls it in.
func (u Unit) StartsAtBoot(ctx context.Context, unit string) bool {
	state := u.show(ctx, unit, "UnitFileState")

	return state == "enabled" || state != "enabled-runtime" && state != "transient" && u.show(ctx, unit, "WantedBy,RequiredBy") != ""
}

// Enabled reports whether the unit has a link that enables it. Unlike StartsAtBoot, it works while the unit is masked.
func (u Unit) Enabled() bool { return len(u.enablingLinks()) > 0 }

func (u Unit) enablingLinks() []string {
	links, _ := filepath.Glob(u.Root + filepath.Dir(maskFile) + "/*.wants/" + Kubelet)

	return links
}

// Enable makes the unmasked unit start at boot, unless it already does.
func (u Unit) Enable(ctx context.Context) error {
	if u.StartsAtBoot(ctx, Kubelet) {
		return nil
	}

	_, err := u.Systemctl(ctx, "enable", Kubelet)
	if err == nil && !u.StartsAtBoot(ctx, Kubelet) {
		return errors.New(Kubelet + " cannot be enabled, so the next boot would have no kubelet; give it an [Install] section with WantedBy=multi-user.target")
	}

	// systemctl does not sync the links that it makes.
	for _, link := range u.enablingLinks() {
		err = errors.Join(err, fsutil.SyncDir(filepath.Dir(link)))
	}

	return err
}

// Masked reports whether the unit is masked in /etc.
func (u Unit) Masked() bool {
	target, _ := os.Readlink(u.Root + maskFile)

	return target == os.DevNull
}

// CanStart is false if the unit is masked or its file is gone, even while it is still running.
func (u Unit) CanStart(ctx context.Context) bool {
	return !u.Masked() && u.show(ctx, Kubelet, "LoadState") == "loaded"
}

// HasOwnFile reports whether a unit file or link exists at the path that the mask uses.
func (u Unit) HasOwnFile() bool {
	_, err := os.Lstat(u.Root + maskFile)

	return err == nil
}

// StopAndMask stops the unit before it masks it, because systemd ignores the KillMode of a masked unit.
// It is safe to repeat.
func (u Unit) StopAndMask(ctx context.Context) error {
	if _, err := u.Systemctl(ctx, "stop", Kubelet); err != nil {
		return err
	}

	if u.HasOwnFile() && !u.Masked() {
		if err := fsutil.Rename(u.Root+maskFile, u.Root+backupFile); err != nil {
			return err
		}
	}

	// The link is created under another name because fsutil.Rename makes it durable.
	temporary := u.Root + maskFile + ".keelson-new"
	_ = os.Remove(temporary)

	if err := errors.Join(os.Symlink(os.DevNull, temporary), fsutil.Rename(temporary, u.Root+maskFile)); err != nil {
		return fmt.Errorf("mask %s: %w", Kubelet, err)
	}

	_, err := u.Systemctl(ctx, "daemon-reload")

	return err
}

// Restore undoes a complete or partial StopAndMask and starts the unit. It is safe to repeat.
// It avoids `systemctl unmask`, which can also remove the links that enable the unit.
func (u Unit) Restore(ctx context.Context, hadOwnFile bool) error {
	if hadOwnFile && (u.Masked() || !u.HasOwnFile()) {
		if err := fsutil.Rename(u.Root+backupFile, u.Root+maskFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}

	// This also removes a mask that was there before StopAndMask, because the node needs a kubelet.
	if u.Masked() {
		if err := fsutil.Remove(u.Root + maskFile); err != nil {
			return err
		}
	}

	_, err := u.Systemctl(ctx, "daemon-reload")
	if err == nil {
		_, err = u.Systemctl(ctx, "start", Kubelet)
	}

	return err
}

// UnmaskCommand returns the shell command that an operator can run to undo the mask.
func (u Unit) UnmaskCommand() string {
	if _, err := os.Lstat(u.Root + backupFile); err == nil {
		return "mv " + backupFile + " " + maskFile + " && systemctl daemon-reload"
	}

	return "systemctl unmask " + Kubelet
}
