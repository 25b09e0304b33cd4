package membership

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
)

// asideLabel names the directories that things are set aside in.
func asideLabel(cause string) string {
	return cause + "-" + time.Now().UTC().Format("20060102T150405.000")
}

// clear takes the agent back to having no config. It sets aside the history, the base config and the
// given paths of the config directory, and calls stopped while no kubelet runs. The record of the last
// launch goes last, so a clear that was cut short is known by it, and can be repeated.
func (m *Member) clear(ctx context.Context, label string, paths []string, stopped func() error) error {
	return m.Changes.Clear(ctx, filepath.Join(m.StateDir, label), func() error {
		if err := fsutil.SetAside(filepath.Join(m.ConfigDir, label), append(paths, m.dir.Base())...); err != nil {
			return err
		}

		// The second sweep is for what a controller was writing during the first.
		for _, step := range []func(context.Context) error{m.stopKubelet, m.sweep, func(context.Context) error { return stopped() }, m.sweep} {
			if err := step(ctx); err != nil {
				return err
			}
		}

		return m.Supervisor.Send(ctx, service.Forget)
	})
}

func (m *Member) stopKubelet(ctx context.Context) error {
	const patience = time.Minute

	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	if err := m.Supervisor.Send(limited, service.Stop); err != nil {
		return fmt.Errorf("stop the kubelet: %w; see `keelson status`", err)
	}

	gone := func(s nodestate.Snapshot) bool { return s.Service.PID == 0 }
	if nodestate.Until(ctx, m.State, patience, gone); !gone(nodestate.Read(ctx, m.State)) {
		return errors.New("the kubelet does not stop; see `keelson status`")
	}

	return nil
}

// sweep removes what came from a revision, in the order in which data flows. The controllers would keep
// it for good, as they do whenever an input goes missing.
func (m *Member) sweep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // for another controller's finalizer
	defer cancel()

	for _, kind := range m.ClearOnReset {
		list, err := m.State.List(ctx, kind)
		if err != nil {
			return err
		}

		for _, r := range list.Items {
			if engine.RevisionOf(r) == 0 {
				continue
			}

			if err := m.State.TeardownAndDestroy(ctx, r.Metadata(), state.WithTeardownAndDestroyOwner(r.Metadata().Owner())); err != nil && !state.IsNotFoundError(err) {
				return fmt.Errorf("withdraw %s: %w", resource.String(r), err)
			}
		}
	}

	return nil
}
