package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// Listen opens a Unix socket that only its owner can use. It replaces one that a dead agent left.
func Listen(ctx context.Context, socket string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(socket), 0o755); err != nil {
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

	return config.Listen(ctx, "unix", socket)
}
