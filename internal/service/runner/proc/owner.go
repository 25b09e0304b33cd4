//go:build linux

package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/service/runner"
)

// Owner is one runner of one agent.
type Owner struct {
	// Runner is "process" or "container".
	Runner   string
	StateDir string
}

// The variables that identify a kubelet. Later releases of the agent have to go on reading them.
const (
	ownerVariable = "KEELSON_OWNER="
	runVariable   = "KEELSON_RUN="
)

func (o Owner) mark() string { return ownerVariable + o.Runner + ":" + o.StateDir }

// Environment returns the variables by which Find will know a kubelet.
func (o Owner) Environment(digest string, started time.Time) []string {
	return []string{o.mark(), fmt.Sprintf("%s%s %d", runVariable, digest, started.UnixMilli())}
}

// Find returns the owner's kubelet, or nil.
func (o Owner) Find() (*Process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}

	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())

		info, ok := o.identify(pid)
		if !ok {
			continue
		}

		process, err := Open(info)
		if errors.Is(err, unix.ESRCH) {
			continue
		} else if err != nil {
			return nil, err
		}

		// Only now is the pid held, so the first look may have been at another process.
		if again, ok := o.identify(pid); ok && again == info {
			return process, nil
		}

		_ = process.pidfd.Close()
	}

	return nil, nil
}

// identify takes the environment's word only from a process of the agent's own user and PID
// namespace. The kubelet's children inherit it, but do not both lead a session and have its arguments.
func (o Owner) identify(pid int) (runner.Info, bool) {
	if session, err := unix.Getsid(pid); pid == 0 || err != nil || session != pid || !isPeer(pid) {
		return runner.Info{}, false
	}

	environment := words(pid, "environ")
	if !slices.Contains(environment, o.mark()) || !slices.ContainsFunc(words(pid, "cmdline"), isConfigFlag) {
		return runner.Info{}, false
	}

	for _, variable := range environment {
		if run, ok := strings.CutPrefix(variable, runVariable); ok {
			digest, started, _ := strings.Cut(run, " ")
			milliseconds, _ := strconv.ParseInt(started, 10, 64)

			return runner.Info{PID: pid, Digest: digest, Started: time.UnixMilli(milliseconds)}, true
		}
	}

	return runner.Info{}, false
}

func isConfigFlag(arg string) bool { return strings.HasPrefix(arg, "--config=") }

func isPeer(pid int) bool {
	ours, _ := os.Readlink("/proc/self/ns/pid")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid))

	// The real user counts: anyone can start a setuid program with any environment.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))

	return ours == theirs && bytes.Contains(status, fmt.Appendf(nil, "\nUid:\t%d\t", syscall.Getuid()))
}

func words(pid int, file string) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))

	return strings.Split(string(data), "\x00")
}

// Inherited returns the agent's environment, which may name proxies, without what systemd meant
// for the agent alone: a kubelet would answer its readiness and watchdog socket.
func Inherited() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_", "INVOCATION_ID=", "JOURNAL_STREAM=", "KEELSON_"},
			func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}
