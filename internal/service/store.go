package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// overrides are the results of an operator's commands that survive a restart of the agent.
type overrides struct {
	Paused bool `json:"paused"`
	// StoppedInBoot is the boot ID at the time of a stop. As with systemctl stop, the next boot starts the kubelet again.
	StoppedInBoot string `json:"stoppedInBoot,omitempty"`
}

// stateStore keeps the overrides and the last launch in the state directory. A failed write is only
// a warning, and is retried: an operator must be able to stop the kubelet on a full disk.
type stateStore struct {
	overridesFile, launchFile, procDir string

	overrides, saved overrides
	// paused is a copy of overrides.Paused for other goroutines.
	paused      atomic.Bool
	launchSaved verification

	repairs statedir.Repairs
	// unrecorded has a repair that could not be recorded. reported has those that are known to be in the timeline.
	unrecorded, reported []statedir.Repair
}

func openStore(dir, root string) *stateStore {
	s := &stateStore{overridesFile: filepath.Join(dir, "orders.json"), launchFile: filepath.Join(dir, "launch.json"), procDir: filepath.Join(root, "/proc")}
	s.repairs = statedir.RepairsIn(dir)

	if err := readJSON(s.overridesFile, &s.overrides); err != nil && !errors.Is(err, fs.ErrNotExist) {
		const lost = "any pause or stop is lost, so the agent runs the kubelet and restores its files; run `keelson pause` or `keelson service stop` again if needed"

		s.overrides = overrides{}

		if s.repairs.SetAside(s.overridesFile, lost) != nil {
			s.unrecorded = []statedir.Repair{{Time: time.Now(), Message: s.overridesFile + " was damaged; " + lost}}
		}
	}

	if s.overrides.StoppedInBoot != s.BootID() {
		s.overrides.StoppedInBoot = ""
	}

	s.saved = s.overrides
	s.paused.Store(s.overrides.Paused)

	return s
}

// Paused reports whether an operator has paused the node.
func (s *stateStore) Paused() bool { return s.paused.Load() }

// BootID changes with each boot of the host. A host that is a container shares its kernel's ID, so
// the start time of PID 1 is included. The text is stored, so its format must not change.
func (s *stateStore) BootID() string {
	const startTime = 19 // among the fields after the command name

	id, _ := os.ReadFile(filepath.Join(s.procDir, "sys/kernel/random/boot_id"))
	stat, _ := os.ReadFile(filepath.Join(s.procDir, "1/stat"))
	boot := "boot " + strings.TrimSpace(string(id))

	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > startTime {
		boot += " " + fields[startTime]
	}

	return boot
}

// saveOverrides makes a change of the overrides visible to Paused, and to the next agent.
func (s *stateStore) saveOverrides(step *reconcile.Step) {
	s.paused.Store(s.overrides.Paused)

	if s.overrides == s.saved {
		return
	}

	if err := writeJSON(s.overridesFile, s.overrides); err != nil {
		step.Warn("the last command will be lost if the agent restarts: " + err.Error())
		step.After(healthInterval)
	} else {
		s.saved = s.overrides
	}
}

// LastLaunch returns what a kubelet was last run with, or nil if none ever ran.
func (s *stateStore) LastLaunch() (*launch.Launch, error) {
	var stored launch.Launch

	if err := readJSON(s.launchFile, &stored); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the record of the running kubelet: %w; the agent rewrites it while the kubelet runs, so retry in a few seconds, "+
			"after `keelson resume` or `keelson service start` if needed; on a node with no config, remove the file", err)
	}

	return launch.New(stored.Spec, stored.Secrets, stored.Pods)
}

// saveLaunch records l for the next agent and for preflight checks. It also repairs a record that was damaged or deleted.
func (s *stateStore) saveLaunch(step *reconcile.Step, l *launch.Launch) {
	if l == nil || s.launchSaved.launch == l && s.launchSaved.holds() {
		return
	}

	old, readErr := os.ReadFile(s.launchFile)

	if err := writeJSON(s.launchFile, l); err != nil {
		step.Warn(err.Error())

		return
	}

	s.launchSaved = newVerification(l, s.launchFile)

	// The damaged file is copied, not renamed: a missing record would mean that no kubelet has ever run.
	if readErr == nil && !json.Valid(old) {
		if err := errors.Join(
			fsutil.Private{}.Write(s.launchFile+statedir.AsideSuffix, old),
			s.repairs.Record(s.launchFile, statedir.Damaged(s.launchFile, "it was written again")),
		); err != nil {
			step.Warn(err.Error())
		}
	}
}

func writeJSON[T any](name string, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fsutil.WriteFile(name, data, 0o600)
	}

	return err
}

func readJSON[T any](name string, value *T) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}

	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}

	return nil
}
