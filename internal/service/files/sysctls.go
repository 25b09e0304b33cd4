package files

import (
	"fmt"
	"os"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/sysctl"
)

// setSysctls sets the values that a kubelet with protectKernelDefaults requires, and will not set itself.
func (u *update) setSysctls() error {
	if !u.launch.Settings.ProtectKernelDefaults {
		return nil
	}

	var refused []string

	for _, wanted := range sysctl.All() {
		if strings.TrimSpace(string(u.tree.read(wanted.Path()))) == wanted.Value {
			continue
		}

		if err := os.WriteFile(u.tree.path(wanted.Path()), []byte(wanted.Value+"\n"), 0o644); err != nil {
			refused = append(refused, wanted.Name+"="+wanted.Value)
		} else {
			u.logf("set %s=%s", wanted.Name, wanted.Value)
		}
	}

	if refused != nil {
		return fmt.Errorf("the kernel does not let the agent set %s; if the host is a container, set them on the machine that it runs on", strings.Join(refused, ", "))
	}

	return nil
}
