//go:build linux

package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/service/runner"
)

// Owner identifies one backend of one agent.
type Owner struct {
	// Runner is "process" or "container".
	Runner   string
	StateDir string
}

// The variables that identify a kubelet. Later releases of the agent must keep reading them.
const (
	ownerVariable = "KEELSON_OWNER="
	runVariable   = "KEELSON_RUN="
)

func (o Owner) variable() string { return ownerVariable + o.Runner + ":" + o.StateDir }

// Environment returns the variables by which Find recognizes a kubelet.
func (o Owner) Environment(digest string, started time.Time) []string {
	return []string{o.variable(), fmt.Sprintf("%s%s %d", runVariable, digest, started.UnixMilli())}
}

// Find returns the owner's kubelet, or nil.
func (o Owner) Find() (*Process, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}

	for _, candidate := range all {
		info, ok := o.identify(candidate)
		if !ok {
			continue
		}

		process, err := Open(info)
		if errors.Is(err, unix.ESRCH) {
			continue
		} else if err != nil {
			return nil, err
		}

		// The PID may have been reused before Open, so the check is repeated.
		if again, ok := o.identify(candidate); ok && again == info {
			return process, nil
		}

		_ = process.Close()
	}

	return nil, nil
}

// identify trusts the environment only of a process with the agent's user and PID namespace. The
// kubelet's children inherit that environment, but none is both a session leader and has a --config flag.
func (o Owner) identify(p procfs.Proc) (runner.Info, bool) {
	if session, err := unix.Getsid(p.PID); err != nil || session != p.PID || !isPeer(p) {
		return runner.Info{}, false
	}

	environment, _ := p.Environ()
	args, _ := p.CmdLine()

	run := slices.IndexFunc(environment, hasPrefix(runVariable))
	if run < 0 || !slices.Contains(environment, o.variable()) || !slices.ContainsFunc(args, hasPrefix("--config=")) {
		return runner.Info{}, false
	}

	digest, started, _ := strings.Cut(environment[run][len(runVariable):], " ")
	milliseconds, _ := strconv.ParseInt(started, 10, 64)

	return runner.Info{PID: p.PID, Digest: digest, Started: time.UnixMilli(milliseconds)}, true
}

func isPeer(p procfs.Proc) bool {
	ours, _ := os.Readlink("/proc/self/ns/pid")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", p.PID))
	status, err := p.NewStatus()

	// The real UID is compared, because anyone can start a setuid program with any environment.
	return err == nil && ours == theirs && status.UIDs[0] == uint64(os.Getuid())
}

func hasPrefix(prefixes ...string) func(string) bool {
	return func(text string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
	}
}

// Inherited returns the agent's environment, which may set proxies, without the variables that are
// meant only for the agent. With systemd's, a kubelet would send to the agent's readiness and watchdog socket.
func Inherited() []string {
	return slices.DeleteFunc(os.Environ(), hasPrefix("NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_", "INVOCATION_ID=", "JOURNAL_STREAM=", "KEELSON_"))
}
