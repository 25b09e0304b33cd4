package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// Command returns a command that runs as root in the host's namespaces and
// cgroups, with "/" as its working directory. name is looked up in the host.
//
// Env holds only PATH, HOME, LANG and TERM; the caller may add more. Signals are
// forwarded, and the exit code is the command's, or 128 plus the signal that
// killed it. Cancelling ctx kills it.
func (h *Host) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	pid, running := h.pid()
	cmd := helperCommand(ctx, helperEnter, append([]string{pid, name}, args...)...)
	if !running {
		cmd.Err = fmt.Errorf("host %q is not running", h.Name)
	}
	if term := os.Getenv("TERM"); term != "" {
		cmd.Env = append(cmd.Env, "TERM="+term)
	}
	// Killing the helper would orphan the command, and the host cannot shut down
	// until that orphan is reaped.
	cmd.Cancel = func() error { return cmd.Process.Signal(killSignal) }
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

// Path returns the machine's path to the host's file p, valid while the host runs.
// All symbolic links in p are resolved as they would be in the host.
func (h *Host) Path(p string) string {
	pid, _ := h.pid()
	return resolveIn("/proc/"+pid+"/root", p)
}

// pid returns the PID of the host's init process, or an unused PID if the host is off.
func (h *Host) pid() (pid string, running bool) {
	if init := h.init.Load(); init != nil {
		return strconv.Itoa(init.cmd.Process.Pid), true
	}
	return "0", false
}

// WriteFile writes the host's file p, creating its parent directories.
func (h *Host) WriteFile(p string, data []byte, perm fs.FileMode) error {
	if err := writeFile(h.Path(p), data, perm); err != nil {
		return fmt.Errorf("write %s in %s: %w", p, h.Name, err)
	}
	return nil
}

// Dial connects as a program in the host would. The address is an IP address
// or localhost with a port, or for "unix" a path in the host.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasPrefix(network, "unix") {
		return new(net.Dialer).DialContext(ctx, network, h.Path(address))
	}
	return h.net.dial(ctx, network, address)
}
