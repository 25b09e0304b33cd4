package apply

import (
	"context"
	"errors"

	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/host"
)

// CheckNode runs the node checks of the active revision once, and passes each result to report. It waits
// for its turn like a change, so that only one canary exists at a time.
func (l *Loop) CheckNode(ctx context.Context, report func(name string, result nodecheck.Result)) error {
	done := make(chan error, 1)

	if err := l.queue.submit(ctx, func(running context.Context) {
		running, cancel := context.WithCancel(running)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()

		done <- l.checkNode(running, report)
	}); err != nil {
		return err
	}

	return <-done
}

func (l *Loop) checkNode(ctx context.Context, report func(string, nodecheck.Result)) error {
	active := l.store.Active()
	if !active.Exists() || !nodestate.Read(ctx, l.State).Service.Healthy {
		return errors.New("the node checks need a healthy kubelet; see `keelson status`")
	}

	checks, err := l.NodeChecker.Checks(nil, active.Config.Checks, nil)
	if err != nil {
		return err
	}

	results := nodecheck.RunAll(ctx, checks)
	if ctx.Err() != nil {
		return ctx.Err()
	}

	for i, result := range results {
		if checks[i].IsCanary() {
			l.activator.canaryFailed = result.Failed()
		}

		if checks[i].Advisory && result.Failed() {
			result.Status = host.CheckWarning
		}

		report(checks[i].Name, result)
	}

	return nil
}
