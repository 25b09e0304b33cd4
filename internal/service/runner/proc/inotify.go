//go:build linux

package proc

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// holdFor is longer than a kubelet usually needs to exit, and shorter than the next one needs to start watching files.
const holdFor = 20 * time.Millisecond

// holdInotifyFiles shortens the exit of a process. The last close of an inotify file waits several milliseconds
// in the kernel, and the kubelet has seven. With a duplicate of each, that wait is the agent's, and the next
// kubelet can start meanwhile. Errors are ignored, because the exit then only takes its usual time.
func holdInotifyFiles(pid, pidfd int) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir)

	for _, entry := range entries {
		if target, _ := os.Readlink(dir + entry.Name()); target != "anon_inode:inotify" {
			continue
		}

		theirs, _ := strconv.Atoi(entry.Name())
		if ours, err := unix.PidfdGetfd(pidfd, theirs, 0); err == nil {
			time.AfterFunc(holdFor, func() { _ = unix.Close(ours) })
		}
	}
}
