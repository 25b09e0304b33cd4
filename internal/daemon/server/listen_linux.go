package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// socketGroup is the group whose members may use the socket, if the host has it.
const socketGroup = "keelson"

// Listen opens a Unix socket for its owner and socketGroup. It replaces one that a dead agent left.
func Listen(ctx context.Context, socket string) (net.Listener, error) {
	if err := fsutil.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
		return nil, fmt.Errorf("make the socket's directory: %w; run as root, or use --socket", err)
	}

	if info, err := os.Lstat(socket); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s is not a socket; move it away, or use --socket", socket)
		}

		if conn, err := new(net.Dialer).DialContext(ctx, "unix", socket); err == nil {
			return nil, errors.Join(fmt.Errorf("another program is serving %s; stop it, or use --socket", socket), conn.Close())
		}

		if err := os.Remove(socket); err != nil {
			return nil, err
		}
	}

	// The file takes the mode that the socket has when it is bound, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var chmodErr error

		err := conn.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), 0o600) })

		return errors.Join(err, chmodErr)
	}}

	listener, err := config.Listen(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("%w; check --socket", err)
	}

	if err := share(socket); err != nil {
		return nil, errors.Join(fmt.Errorf("give the socket to the group %s: %w", socketGroup, err), listener.Close())
	}

	return listener, nil
}

// share leaves the socket private if there is no such group, or the daemon is not root and may not give files to it.
func share(socket string) error {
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
