package files

import (
	"fmt"
	"os"
	"strings"

	"github.com/keelson-project/keelson/internal/service/launch"
)

// Tunable is a sysctl and the exact value that the kubelet wants.
type Tunable struct{ Name, Value string }

// Tunables lists those that protectKernelDefaults makes the kubelet insist on.
func Tunables() []Tunable {
	return []Tunable{
		{"vm.overcommit_memory", "1"},
		{"vm.panic_on_oom", "0"},
		{"kernel.panic", "10"},
		{"kernel.panic_on_oops", "1"},
		{"kernel.keys.root_maxkeys", "1000000"},
		{"kernel.keys.root_maxbytes", "25000000"},
	}
}

// Path is the tunable's file.
func (t Tunable) Path() string { return "/proc/sys/" + strings.ReplaceAll(t.Name, ".", "/") }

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

	for _, tunable := range Tunables() {
		if current, _ := os.ReadFile(t.path(tunable.Path())); strings.TrimSpace(string(current)) == tunable.Value {
			continue
		}

		if err := os.WriteFile(t.path(tunable.Path()), []byte(tunable.Value+"\n"), 0o644); err != nil {
			refused = append(refused, tunable.Name+"="+tunable.Value)
		} else {
			changes.did("set %s=%s", tunable.Name, tunable.Value)
		}
	}

	if refused != nil {
		return fmt.Errorf("the kernel does not let the agent set %s; set them from outside, or set HostConfig.mode to container", strings.Join(refused, ", "))
	}

	return nil
}
