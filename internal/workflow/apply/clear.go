package apply

import (
	"context"

	"github.com/keelson-project/keelson/resources/config"
)

type clearRequest struct {
	backupDir    string
	before, then func() error
	done         chan error
}

// Clear calls before and, if that succeeds, moves the history to a backup directory, deletes the
// MachineConfig and calls then. No other change runs in between. Afterwards it reads the config
// directory, as a new agent would.
func (l *Loop) Clear(ctx context.Context, backupDir string, before, then func() error) error {
	request := &clearRequest{backupDir, before, then, make(chan error, 1)}
	if err := l.queue.submit(ctx, &job{kind: clearJob, clear: request}); err != nil {
		return err
	}

	select {
	case err := <-request.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Loop) clear(ctx context.Context, request *clearRequest) error {
	if err := request.before(); err != nil {
		return err
	}

	history := l.store.History
	if err := l.store.Clear(request.backupDir); err != nil {
		return err
	}

	l.applier.dropPending(ctx)
	l.activator.unlock()
	*l.activator = activator{parts: l.parts}
	l.report.lastErr, l.report.warnings = nil, nil
	l.machine.fire(cleared)

	for _, r := range history {
		l.report.withdraw(ctx, r.Number)
	}

	l.report.destroy(ctx, config.NewMachineConfig(config.MachineConfigSpec{}))

	if err := request.then(); err != nil {
		return err
	}

	l.applier.start(ctx, newChange(Request{Cause: Start}, l.store))

	return nil
}
