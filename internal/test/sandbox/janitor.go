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

// janitor is a process that removes a sandbox whose owner exits without
// closing it. The owner therefore needs no signal handler, and may panic or be killed.
type janitor struct {
	cmd   *exec.Cmd
	stdin io.Closer // the janitor reads EOF from it when the owner exits
}

const janitorReady = "ready\n"

func startJanitor(ctx context.Context, dir string, lock *os.File) (*janitor, error) {
	cmd := helperCommand(context.WithoutCancel(ctx), helperJanitor, dir)
	// Sharing stderr also makes whoever reads it, such as `go test`, wait for the clean-up.
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = ownSession()
	stdin, err := cmd.StdinPipe()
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
	j := &janitor{cmd: cmd, stdin: stdin}
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	reply := make([]byte, len(janitorReady))
	if _, err := io.ReadFull(stdout, reply); err != nil || string(reply) != janitorReady {
		err = cmp.Or(context.Cause(ctx), errors.New("it did not answer: call sandbox.Main first in main or TestMain"))
		return nil, errors.Join(fmt.Errorf("start the janitor: %w", err), j.stop())
	}
	return j, nil
}

func (j *janitor) stop() error {
	if err := j.cmd.Process.Kill(); err != nil {
		return fmt.Errorf("stop the janitor: %w", err)
	}
	_ = j.cmd.Wait() // it only reports the kill
	_ = j.stdin.Close()
	return nil
}

func runJanitor(dir string) error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	// This fails only if the owner has exited, which the read below detects.
	_, _ = os.Stdout.WriteString(janitorReady)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return fmt.Errorf("wait for the owner to exit: %w", err)
	}
	return removeSandbox(dir)
}
