package systemd

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// While trialDropIn exists, the unit starts only if trialMarker does, which a reboot removes.
const (
	trialDropIn = maskFile + ".d/99-keelson-undo.conf"
	trialMarker = "/run/keelson-undo"
)

// StartUntilReboot unmasks and starts the unit. Until EndTrial, a boot does not start it, because
// the agent still has a config and would start a second kubelet.
func (u Unit) StartUntilReboot(ctx context.Context) error {
	for name, text := range map[string]string{trialDropIn: "[Unit]\nConditionPathExists=" + trialMarker + "\n", trialMarker: ""} {
		if _, err := fsutil.WriteFile(u.Root+name, []byte(text), 0o644); err != nil {
			return err
		}
	}

	return u.Restore(ctx, true)
}

// EndTrial removes the files of StartUntilReboot. Follow it with Restore, unless the unit is masked.
func (u Unit) EndTrial() error {
	err := errors.Join(fsutil.Remove(u.Root+trialDropIn), fsutil.Remove(u.Root+trialMarker))
	_ = os.Remove(filepath.Dir(u.Root + trialDropIn)) // only if it is empty

	return err
}
