package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

// socketGroup may use the socket, if the group exists on the host.
const socketGroup = "keelson"

// Listen opens a Unix socket for its owner and socketGroup. It replaces a stale socket.
func Listen(ctx context.Context, socket string) (net.Listener, error) {
	if err := fsutil.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return nil, fmt.Errorf("create the socket's directory: %w; run as root, or use --socket", err)
	}

	if info, err := os.Lstat(socket); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s is not a socket; move it elsewhere, or use --socket", socket)
		}

		if conn, err := new(net.Dialer).DialContext(ctx, "unix", socket); err == nil {
			return nil, errors.Join(fmt.Errorf("another program is serving %s; stop it, or use --socket", socket), conn.Close())
		}

		if err := os.Remove(socket); err != nil {
			return nil, err
		}
	}

	// The file gets the socket's mode when it is bound, so it is never accessible to other users.
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var chmodErr error

		err := conn.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), 0o600) })

		return errors.Join(err, chmodErr)
	}}

	listener, err := config.Listen(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("%w; check --socket", err)
	}

	if err := shareWithGroup(socket); err != nil {
		return nil, errors.Join(fmt.Errorf("change the socket's group to %s: %w", socketGroup, err), listener.Close())
	}

	return listener, nil
}

// shareWithGroup leaves the socket private if the group does not exist or the daemon may not chown to it.
func shareWithGroup(socket string) error {
	group, _ := user.LookupGroup(socketGroup)
	if group == nil {
		return nil
	}

	id, err := strconv.Atoi(group.Gid)
	if err == nil {
		err = os.Lchown(socket, -1, id)
	}

	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil
	case err != nil:
		return err
	default:
		return os.Chmod(socket, 0o660)
	}
}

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
