package apply

import (
	"context"
	"path/filepath"

	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/resources/config"
)

// Clear sets the history aside in a directory, and withdraws the MachineConfig. It calls then before any
// other change has its turn, and afterwards reads the config directory as a new agent would.
func (l *Loop) Clear(ctx context.Context, aside string, then func() error) error {
	return l.ClearIf(ctx, aside, func() error { return nil }, then)
}

// ClearIf is Clear, but calls before first, and changes nothing if that fails.
func (l *Loop) ClearIf(ctx context.Context, aside string, before, then func() error) error {
	done := make(chan error, 1)

	c := l.newChange(Request{})
	c.instead = func(ctx context.Context) {
		err := before()
		if err == nil {
			err = l.forget(ctx, aside)
		}

		if err == nil {
			err = then()
		}

		if err == nil {
			l.newChange(Request{Cause: Start}).run(ctx)
		}

		done <- err
	}

	select {
	case l.requests <- c:
	case <-ctx.Done():
		return ctx.Err()
	}

	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// forget keeps lastNumber, so that nothing left of an old revision can pass for part of a new one.
func (l *Loop) forget(ctx context.Context, aside string) error {
	if err := fsutil.SetAside(aside, l.store.stagedFile(), filepath.Dir(l.store.file(0))); err != nil {
		return err
	}

	l.dropPending(ctx)

	for _, r := range l.history {
		l.destroy(ctx, r.Number)
	}

	l.good.Store(nil)
	l.active.Store(nil)
	l.staged.Store(nil)
	l.history, l.heldBack, l.returning, l.verdict, l.cautions = nil, false, nil, nil, nil
	l.endTrial()

	if err := l.State.Destroy(ctx, config.NewMachineConfig(config.MachineConfigSpec{}).Metadata(), state.WithDestroyOwner(Name)); !state.IsNotFoundError(err) {
		return err
	}

	return nil
}
