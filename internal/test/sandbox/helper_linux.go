package sandbox

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

func runHelper(name string, args []string) (int, error) {
	// Namespaces, capabilities and the parent-death signal belong to a thread.
	runtime.LockOSThread()
	switch name {
	case helperJanitor:
		return 0, runJanitor(args[0])
	case helperBoot:
		return 0, runBoot(args[0])
	case helperEnter:
		return runEnter(args[0], args[1:])
	default:
		return 0, errors.New("no such helper")
	}
}

// dropMachineCapabilities stops the processes that this thread starts from
// loading kernel modules, which systemd tries to do, and from setting the clock.
func dropMachineCapabilities() error {
	for _, capability := range []uintptr{unix.CAP_SYS_MODULE, unix.CAP_SYS_TIME} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	return nil
}
