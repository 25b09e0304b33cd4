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
// cgroups, in its directory "/". Its name is looked up in the host.
//
// Env holds only PATH, HOME, LANG and TERM, and may be added to. Signals are
// passed on, and the exit code is the command's, or 128 plus the signal that
// ended it. Cancelling ctx kills it.
func (h *Host) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	pid, running := h.pid()
	cmd := helperCommand(ctx, helperEnter, append([]string{pid, name}, args...)...)
	if !running {
		cmd.Err = fmt.Errorf("host %q is not running", h.Name)
	}
	if term := os.Getenv("TERM"); term != "" {
		cmd.Env = append(cmd.Env, "TERM="+term)
	}
	// Killing the helper would orphan the command, and the host cannot end
	// until someone has reaped that.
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

// Path returns where the machine sees the host's file p while the host runs.
// Symbolic links in p, the last one too, are resolved as the host would.
func (h *Host) Path(p string) string {
	pid, _ := h.pid()
	return resolveIn("/proc/"+pid+"/root", p)
}

// pid returns that of the first process, or else one that no process has.
func (h *Host) pid() (pid string, running bool) {
	if first := h.init.Load(); first != nil {
		return strconv.Itoa(first.cmd.Process.Pid), true
	}
	return "0", false
}

// WriteFile writes the host's file p, creating the directories above it.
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
