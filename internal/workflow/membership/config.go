package membership

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// readConfig reads the config directory. The base config, if there is one, is the first file.
func (s *shared) readConfig() (_ configdir.Files, hasBase bool, _ error) {
	found, problems := s.dir.Read()

	return found, len(found) > 0 && found[0].Name == s.dir.Base(), problems.Err()
}

func (s *shared) patchPath(name string) string { return filepath.Join(s.ConfigDir, "patches", name) }

func (s *shared) plan(ctx context.Context, c *machineconfig.Config, kubelet config.Pin) (plan.Plan, error) {
	facts, err := host.Facts(ctx, s.Host, c)
	facts.Kubelet = kubelet

	return plan.Make(c, facts), err
}

// applyRequest returns a request that replaces the config with a base config and its patches.
func applyRequest(author string, files configdir.Files) apply.Request {
	wanted := &apply.Config{Base: files[0].Data}
	for _, patch := range files[1:] {
		wanted.Patches = append(wanted.Patches, machineconfig.Layer{Name: filepath.Base(patch.Name), Data: patch.Data})
	}

	return apply.Request{Cause: apply.Apply, Author: author, Config: wanted}
}

// follow forwards a change's progress, and returns its outcome. If untilStep is set, it returns
// as soon as that step is reported.
func follow(ctx context.Context, events <-chan apply.Event, untilStep string, progress Progress) (apply.Event, error) {
	for {
		select {
		case <-ctx.Done():
			return apply.Event{}, ctx.Err()
		case event, open := <-events:
			if !open {
				return apply.Event{}, errors.New("the agent stopped before the change finished")
			} else if event.Outcome != apply.InProgress || event.Step == untilStep {
				return event, nil
			}

			progress(event.Step, event.Message)
		}
	}
}
