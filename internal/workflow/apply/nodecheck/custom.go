package nodecheck

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// customChecks returns the operator's checks of a new config and of the previous one, so that a change
// cannot remove or relax a check that it would fail.
func (n Node) customChecks(current, previous []machineconfig.Check) (checks []Check) {
	add := func(name string, given machineconfig.Check) {
		checks = append(checks, Check{Name: "custom/" + name, Advisory: !given.Required, Grace: 30 * time.Second, Run: func(ctx context.Context) Result {
			if given.URL != "" {
				return checkURL(ctx, given)
			}

			return checkCommand(ctx, given, n.Environment)
		}})
	}

	for _, given := range current {
		add(given.Name, given)
	}

	for _, old := range previous {
		if i := slices.IndexFunc(current, func(c machineconfig.Check) bool { return c.Name == old.Name }); i < 0 {
			add(old.Name, old)
		} else if !reflect.DeepEqual(old, current[i]) {
			add(old.Name+"/previous", old)
		}
	}

	return checks
}

// checkURL uses no proxy and does not verify certificates, like the kubelet's own HTTP probes.
func checkURL(ctx context.Context, check machineconfig.Check) Result {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12}}

	switch response, err := get(ctx, transport, check.URL, nil, check.Timeout); {
	case err != nil:
		return failed("%w", err)
	case response.code >= http.StatusBadRequest:
		var body tail

		_, _ = body.Write(response.body)

		return failed("it answers %v%v", response, body)
	default:
		return ok("it answers %v", response)
	}
}

// checkCommand runs the command in its own process group, so that a timeout also ends its children.
func checkCommand(ctx context.Context, check machineconfig.Check, environment []string) Result {
	ctx, cancel := clock.WithTimeout(ctx, check.Timeout)
	defer cancel()

	var output tail

	cmd := exec.CommandContext(ctx, check.Command[0], check.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", environment, &output, &output
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	// ErrWaitDelay means that it succeeded, and left a child that still has its output open.
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return ok("it exits with 0")
	case ctx.Err() != nil:
		return failed("%w%v", clock.Timeoutf("it did not end in %s", check.Timeout), output)
	default:
		return failed("%w%v", err, output)
	}
}

// tail keeps the end of a check's output.
type tail struct{ data []byte }

func (t *tail) Write(data []byte) (int, error) {
	const limit = 1000

	t.data = append(t.data, data[max(len(data)-limit, 0):]...)
	t.data = t.data[max(len(t.data)-limit, 0):]

	return len(data), nil
}

// String continues a message, and is empty if there was no output.
func (t tail) String() string {
	if text := strings.TrimSpace(strings.ToValidUTF8(string(t.data), "")); text != "" {
		return ": " + text
	}

	return ""
}
