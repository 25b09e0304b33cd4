package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// process is a long-running child that the kernel kills if its owner dies.
// Only stop reaps it, so its PID cannot be reused before then.
type process struct {
	name   string
	log    string
	cmd    *exec.Cmd
	exited context.Context // done once the process has exited
	// timeout limits each await.
	timeout time.Duration
}

// startProcess starts cmd in ns with its output appended to log.
func startProcess(ns *netns, name, log string, cmd *exec.Cmd) (*process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Close() }()
	cmd.Stdout, cmd.Stderr = out, out

	exited, markExited := context.WithCancel(context.Background())
	started := make(chan error, 2)
	go func() {
		defer markExited()
		// The parent-death signal is sent when the thread that started the child
		// exits, so this thread must live as long as the child.
		started <- ns.do(func() error {
			if err := cmd.Start(); err != nil {
				return err
			}
			started <- nil
			awaitExit(cmd.Process.Pid)
			return nil
		})
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return &process{name: name, log: log, cmd: cmd, exited: exited, timeout: startTimeout}, nil
}

// await polls check, and fails at once if the process exits.
func (p *process) await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, stop := context.WithTimeout(ctx, p.timeout)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.exited, func() { cancel(fmt.Errorf("%s exited", p.name)) })()
	if err := poll(ctx, check); err != nil {
		return withLog(fmt.Errorf("wait for %s: %w", what, err), p.log)
	}
	return nil
}

func (p *process) stop() error {
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("kill %s: %w", p.name, err)
	}
	select {
	case <-p.exited.Done():
		_ = p.cmd.Wait() // it only reports the kill
		return nil
	case <-time.After(stopTimeout):
		return fmt.Errorf("kill %s: pid %d is still running after %s", p.name, p.cmd.Process.Pid, stopTimeout)
	}
}

// startTimeout limits each wait while something starts, so that a caller with
// no deadline still gets an error and a log. An emulated guest on a busy machine needs far longer.
const startTimeout, guestStartTimeout = 2 * time.Minute, 15 * time.Minute

// Poll calls check until it returns nil, with a delay that doubles up to
// maxDelay. If ctx ends first, the error wraps its cause and check's last error.
func Poll(ctx context.Context, maxDelay time.Duration, check func() error) error {
	var last error
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, maxDelay) {
		err := check()
		if err == nil {
			return nil
		}
		// A check that ctx has interrupted says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !clock.Sleep(ctx, delay) {
			return fmt.Errorf("%w; last error: %w", context.Cause(ctx), last)
		}
	}
}

func poll(ctx context.Context, check func(context.Context) error) error {
	return Poll(ctx, 50*time.Millisecond, func() error { return check(ctx) })
}

// withLog adds the end of a log file to err, because the file is removed with the sandbox.
func withLog(err error, path string) error {
	data, _ := os.ReadFile(path) // a missing log has nothing to add
	text := strings.TrimSpace(string(data))
	if text == "" {
		return err
	}
	const keep = 20
	lines := strings.Split(text, "\n")
	return fmt.Errorf("%w\nend of %s:\n%s", err, path, strings.Join(lines[max(0, len(lines)-keep):], "\n"))
}
