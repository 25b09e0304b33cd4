package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// process is a long-running child that the kernel kills if its owner dies.
// Only stop reaps it, so its PID cannot be reused before then.
type process struct {
	name   string
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// startProcess starts cmd in ns with its output appended to log.
func startProcess(ns *netns, name, log string, cmd *exec.Cmd) (*process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Close() }()
	cmd.Stdout, cmd.Stderr = out, out

	p := &process{name: name, log: log, cmd: cmd, exited: make(chan struct{})}
	started := make(chan error, 2)
	go func() {
		defer close(p.exited)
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
	return p, nil
}

// await polls check, and fails at once if the process exits.
func (p *process) await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, stop := context.WithTimeout(ctx, startTimeout)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("%s exited", p.name))
		case <-ctx.Done():
		}
	}()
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
	case <-p.exited:
		_ = p.cmd.Wait() // it only reports the kill
		return nil
	case <-time.After(stopTimeout):
		return fmt.Errorf("kill %s: pid %d is still running after %s", p.name, p.cmd.Process.Pid, stopTimeout)
	}
}
