package kubeletlog

import (
	"os"
	"syscall"
)

// lock keeps a rotation and a Cursor apart, until the file is closed. The kubelet never takes the lock.
// Where the file system has no locks, the log must still be rotated.
func lock(file *os.File) { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX) }
