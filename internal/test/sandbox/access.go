package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net"
	"os/exec"
	"strings"
	"time"
)

// Command returns a command that runs as root in the host, with "/" as its working directory.
// name is looked up in the host.
//
// In namespaces, Env holds only PATH, HOME, LANG and TERM, and the caller may add more. Signals
// are forwarded, and the exit code is the command's, or 128 plus the signal that killed it.
// Cancelling ctx kills it. In a guest, only its input, output and exit code are passed on.
func (h *Host) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := h.backend.command(ctx, name, args)
	if h.init.Load() == nil {
		cmd.Err = fmt.Errorf("host %q is not running", h.Name)
	}
	cmd.WaitDelay = 2 * time.Second
	return cmd
}

// Run runs a command in the host and returns its standard output, also when it
// fails. The error has its standard error and wraps the *exec.ExitError.
func (h *Host) Run(ctx context.Context, name string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := h.Command(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if err == nil {
		return stdout.String(), nil
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("%w (%w)", context.Cause(ctx), err)
	}
	line := strings.Join(append([]string{name}, args...), " ")
	return stdout.String(), fmt.Errorf("run %q in %s: %w: %s", line, h.Name, err, bytes.TrimSpace(stderr.Bytes()))
}

// WriteFile writes the host's file p, creating its parent directories.
func (h *Host) WriteFile(p string, data []byte, perm fs.FileMode) error {
	if err := h.backend.writeFile(p, data, perm); err != nil {
		return fmt.Errorf("write %s in %s: %w", p, h.Name, err)
	}
	return nil
}

// ReadFile reads the host's file p.
func (h *Host) ReadFile(ctx context.Context, p string) ([]byte, error) {
	data, err := h.Run(ctx, "cat", p)
	return []byte(data), err
}

// Dial connects as a program in the host would. The address is an IP address
// or localhost with a port, or for "unix" a path in the host.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return h.backend.dial(ctx, network, address)
}
