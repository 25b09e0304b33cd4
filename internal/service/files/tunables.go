package files

import (
	"fmt"
	"os"
	"strings"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/sysctl"
)

// SetTunables is the part of Prepare that touches no file of the kubelet's.
func (t Tree) SetTunables(l *launch.Launch) (Changes, error) {
	var changes Changes

	err := t.setTunables(&changes, l)

	return changes, err
}

func (t Tree) setTunables(changes *Changes, l *launch.Launch) error {
	if !l.Settings.ProtectKernelDefaults {
		return nil
	}

	var refused []string

	for _, wanted := range sysctl.All() {
		if current, _ := os.ReadFile(t.path(wanted.Path())); strings.TrimSpace(string(current)) == wanted.Value {
			continue
		}

		if err := os.WriteFile(t.path(wanted.Path()), []byte(wanted.Value+"\n"), 0o644); err != nil {
			refused = append(refused, wanted.Name+"="+wanted.Value)
		} else {
			changes.did("set %s=%s", wanted.Name, wanted.Value)
		}
	}

	if refused != nil {
		return fmt.Errorf("the kernel does not let the agent set %s; if the host is a container, set them on the machine that it runs on", strings.Join(refused, ", "))
	}

	return nil
}
