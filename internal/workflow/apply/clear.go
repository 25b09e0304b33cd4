package apply

import (
	"context"

	"github.com/keelson-project/keelson/resources/config"
)

// Clear calls before and, if that succeeds, moves the history to a backup directory, deletes the
// MachineConfig and calls then. No other change runs in between. Afterwards it reads the config
// directory, as a new agent would.
func (l *Loop) Clear(ctx context.Context, backupDir string, before, then func() error) error {
	done := make(chan error, 1)
	if err := l.queue.submit(ctx, func(ctx context.Context) { done <- l.clear(ctx, backupDir, before, then) }); err != nil {
		return err
	}

	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Loop) clear(ctx context.Context, backupDir string, before, then func() error) error {
	if err := before(); err != nil {
		return err
	}

	history := l.store.History
	if err := l.store.Clear(backupDir); err != nil {
		return err
	}

	l.runner.dropPending(ctx)
	l.activator.unlock()
	l.activator.deferred, l.report.lastErr, l.report.warnings = false, nil, nil
	l.fire(cleared)

	for _, r := range history {
		l.report.withdraw(ctx, r.Number)
	}

	l.report.destroy(ctx, config.NewMachineConfig(config.MachineConfigSpec{}))

	if err := then(); err != nil {
		return err
	}

	l.runner.serve(ctx, newChange(Request{Cause: Start}, l.store))

	return nil
}
