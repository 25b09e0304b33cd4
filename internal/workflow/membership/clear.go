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

// backupName returns the name of the backup directories for one reset or rollback.
func backupName(prefix string) string {
	return prefix + "-" + time.Now().UTC().Format("20060102T150405.000")
}

// clear returns the agent to having no config. Once no other change can run, it calls before, and changes
// nothing if that fails. It then moves the revisions, the base config and the patches to backup directories,
// and calls whileStopped when no kubelet is running. The last launch is forgotten at the very end, so that
// an interrupted clear can be detected and repeated.
func (s *shared) clear(ctx context.Context, backup, patches string, before, whileStopped func() error) error {
	return s.Changes.Clear(ctx, filepath.Join(s.StateDir, backup), before, func() error {
		if err := fsutil.MoveToBackup(filepath.Join(s.ConfigDir, backup), patches, s.dir.Base()); err != nil {
			return err
		}

		// The second deletion catches what a controller was writing during the first.
		for _, step := range []func(context.Context) error{s.stopKubelet, s.deleteResources, func(context.Context) error { return whileStopped() }, s.deleteResources} {
			if err := step(ctx); err != nil {
				return err
			}
		}

		return s.Supervisor.Send(ctx, service.Forget)
	})
}

func (s *shared) stopKubelet(ctx context.Context) error {
	const timeout = time.Minute

	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	if err := s.Supervisor.Send(limited, service.Stop); err != nil {
		return fmt.Errorf("stop the kubelet: %w; see `keelson status`", err)
	} else if !nodestate.Until(ctx, s.State, timeout, func(node nodestate.Snapshot) bool { return node.Service.PID == 0 }) {
		return errors.New("the kubelet did not stop in time; see `keelson status`")
	}

	return nil
}

// deleteResources deletes the resources derived from a revision. Their controllers would not:
// a controller keeps its last output when an input disappears.
func (s *shared) deleteResources(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // another controller may hold a finalizer
	defer cancel()

	for _, kind := range s.ClearOnReset {
		list, err := s.State.List(ctx, kind)
		if err != nil {
			return err
		}

		for _, r := range list.Items {
			if engine.RevisionOf(r) == 0 {
				continue
			}

			if err := s.State.TeardownAndDestroy(ctx, r.Metadata(), state.WithTeardownAndDestroyOwner(r.Metadata().Owner())); err != nil && !state.IsNotFoundError(err) {
				return fmt.Errorf("delete %s: %w", resource.String(r), err)
			}
		}
	}

	return nil
}
