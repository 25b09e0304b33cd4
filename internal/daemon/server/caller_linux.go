package server

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/keelson-project/keelson/internal/platform/pki"
)

// localCaller identifies the peer of a Unix socket. The daemon's own user is an admin like root,
// because that user owns all of the daemon's files.
func localCaller(conn *net.UnixConn) (caller, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return caller{}, err
	}

	var process *syscall.Ucred

	controlErr := raw.Control(func(fd uintptr) {
		process, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return caller{}, err
	}

	who := caller{name: userName(process.Uid), role: pki.Reader, from: fmt.Sprint("pid ", process.Pid)}

	if process.Uid == 0 || int(process.Uid) == os.Geteuid() {
		who.role = pki.Admin

		if login, known := loginUID(process.Pid); known && login != process.Uid {
			who.name = userName(login) + " as " + who.name
		}
	}

	return who, nil
}

// loginUID returns the user who logged in, which sudo and su do not change. It is used only in the
// caller's name, never for authorization.
func loginUID(pid int32) (uint32, bool) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/loginuid", pid))
	uid, err := strconv.ParseUint(string(text), 10, 32)

	return uint32(uid), err == nil && uid != math.MaxUint32
}

func userName(uid uint32) string {
	if known, err := user.LookupId(fmt.Sprint(uid)); err == nil {
		return known.Username
	}

	return fmt.Sprint("uid ", uid)
}
