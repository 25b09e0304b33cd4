package doctor

import (
	"fmt"

	"github.com/keelson-project/keelson/internal/platform/mounthelper"
)

// checkMountHelpers asks only for the helpers of volumes that this node's pods have.
func checkMountHelpers(c *checker) findings {
	needed, err := mounthelper.Needed(c.host.root + c.hostPath(c.RootDir()))
	if err != nil && !isNotExist(err) {
		return skippedBy(err)
	}

	var found findings

	for _, helper := range needed {
		install := fmt.Sprintf("install %s on the host (package %s)", helper.Program, helper.Package)

		switch {
		case helper.IsIn(c.host.root):
		case c.service.PID != 0 && helper.IsIn(fmt.Sprintf("%s/proc/%d/root", c.host.root, c.service.PID)):
			found = append(found, warning("pods have %s volumes, and only the kubelet's image has %s", helper.Volume, helper.Program).
				fix("%s, then run `keelson service restart`", install)...)
		default:
			found = append(found, failed("pods have %s volumes, and the host lacks %s to mount them", helper.Volume, helper.Program).fix("%s", install)...)
		}
	}

	return found.orOK("no pod's volume needs a program that the host lacks")
}
