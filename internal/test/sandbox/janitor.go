package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// janitor is a process that removes a sandbox whose owner ends without closing
// it. So the owner need not handle signals, and may panic or be killed.
type janitor struct {
	cmd      *exec.Cmd
	lifeline io.Closer // the janitor's stdin, which ends when the owner does
}

const janitorReady = "ready\n"

func startJanitor(ctx context.Context, dir string, lock *os.File) (*janitor, error) {
	cmd := helperCommand(context.WithoutCancel(ctx), helperJanitor, dir)
	// Sharing stderr also makes whoever reads it, such as `go test`, wait for the clean-up.
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = ownSession()
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the janitor: %w", err)
	}
	j := &janitor{cmd: cmd, lifeline: lifeline}
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	greeting := make([]byte, len(janitorReady))
	if _, err := io.ReadFull(stdout, greeting); err != nil || string(greeting) != janitorReady {
		err = cmp.Or(context.Cause(ctx), errors.New("it did not answer: call sandbox.Main first in main or TestMain"))
		return nil, errors.Join(fmt.Errorf("start the janitor: %w", err), j.dismiss())
	}
	return j, nil
}

func (j *janitor) dismiss() error {
	if err := j.cmd.Process.Kill(); err != nil {
		return fmt.Errorf("end the janitor: %w", err)
	}
	_ = j.cmd.Wait() // reports the kill
	_ = j.lifeline.Close()
	return nil
}

func runJanitor(dir string) error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	// If this fails the owner is gone already, which the read below finds too.
	_, _ = os.Stdout.WriteString(janitorReady)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return fmt.Errorf("wait for the owner to end: %w", err)
	}
	return removeSandbox(dir)
}
