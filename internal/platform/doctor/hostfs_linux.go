package doctor

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/platform/host"
)

func statVolume(dir string) (volume, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return volume{}, &fs.PathError{Op: "measure", Path: dir, Err: err}
	}

	block := uint64(stat.Frsize)

	return volume{
		bytes: int64(stat.Blocks * block), freeBytes: int64(stat.Bavail * block),
		inodes: int64(stat.Files), freeInodes: int64(stat.Ffree), readOnly: stat.Flags&unix.ST_RDONLY != 0,
	}, nil
}

func (h hostFS) writable(name string) bool { return unix.Access(h.root+name, unix.W_OK) == nil }

func hostSource() host.Source { return &host.Machine{} }

// peerPID returns the process that listens at the other end of a Unix socket, or 0.
func peerPID(conn syscall.Conn) (pid int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}

	return pid
}
