// Package systemd stops, masks and restores the systemd unit that runs another tool's kubelet.
package systemd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// Kubelet is the unit.
const Kubelet = "kubelet.service"

// A mask takes the place of a unit that was installed by hand, which is then kept beside it.
const (
	maskFile  = "/etc/systemd/system/" + Kubelet
	asideFile = maskFile + ".keelson-aside"
)

func systemctl(ctx context.Context, args ...string) (string, error) {
	var complaint bytes.Buffer

	command := exec.CommandContext(ctx, "systemctl", args...)
	command.Stderr = &complaint

	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(complaint.Bytes()))
	}

	return strings.TrimSpace(string(out)), nil
}

// PID is that of the unit's kubelet, or 0 if none runs.
func PID(ctx context.Context) (int, error) {
	text, err := systemctl(ctx, "show", "--value", "--property=MainPID", Kubelet)
	if err != nil {
		return 0, err
	}

	return strconv.Atoi(text)
}

// Own reports whether systemd starts this process again at the next boot, and after a crash.
func Own(ctx context.Context) (startsAtBoot, restarts bool) {
	cgroups, _ := os.ReadFile("/proc/self/cgroup")

	own := regexp.MustCompile(`(?m)^\d+:(?:name=systemd)?:.*/([^/]+\.service)(?:/[^/.]*)?$`).FindSubmatch(cgroups)
	if own == nil {
		return false, false
	}

	show := func(properties string) string {
		text, _ := systemctl(ctx, "show", "--value", "--property="+properties, string(own[1]))

		return text
	}
	state := show("UnitFileState")

	return state == "enabled" || state != "enabled-runtime" && state != "transient" && show("WantedBy,RequiredBy") != "", show("Restart") != "no"
}

// Masked reports whether the unit is.
func Masked() bool {
	target, _ := os.Readlink(maskFile)

	return target == os.DevNull
}

// Retire stops the unit and then masks it: once masked, it would be stopped with no regard for its KillMode.
func Retire(ctx context.Context) error {
	if _, err := systemctl(ctx, "stop", Kubelet); err != nil {
		return err
	}

	if err := fsutil.Rename(maskFile, asideFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	// The rename makes the link last.
	const temporary = maskFile + ".keelson-new"

	_ = os.Remove(temporary)

	if err := errors.Join(os.Symlink(os.DevNull, temporary), fsutil.Rename(temporary, maskFile)); err != nil {
		return fmt.Errorf("mask %s: %w", Kubelet, err)
	}

	_, err := systemctl(ctx, "daemon-reload")

	return err
}

// HasOwnFile reports whether the unit is, or is linked from, the very file that a mask replaces.
func HasOwnFile() bool {
	_, err := os.Lstat(maskFile)

	return err == nil
}

// Restore undoes as much of Retire as has happened, and starts the unit. `systemctl unmask` could also
// take away the links that enable it.
func Restore(ctx context.Context, hadOwnFile bool) error {
	var err error

	switch {
	case hadOwnFile && (Masked() || !HasOwnFile()):
		err = fsutil.Rename(asideFile, maskFile)
	case Masked():
		err = fsutil.Remove(maskFile)
	}

	if err == nil {
		_, err = systemctl(ctx, "daemon-reload")
	}

	if err == nil {
		_, err = systemctl(ctx, "start", Kubelet)
	}

	return err
}

// HowToUnmask is a command for an operator.
func HowToUnmask() string {
	if _, err := os.Lstat(asideFile); err == nil {
		return "mv " + asideFile + " " + maskFile + " && systemctl daemon-reload"
	}

	return "systemctl unmask " + Kubelet
}
