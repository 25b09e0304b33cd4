package agent

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cosi-project/runtime/pkg/controller"
	cosi "github.com/cosi-project/runtime/pkg/controller/runtime"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/daemon/heap"
	"github.com/keelson-project/keelson/internal/daemon/metrics"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/daemon/server"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources"
)

func run(ctx context.Context, s *settings) error {
	// From here on a SIGHUP is queued instead of killing the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	defer signal.Stop(hangups)

	secrets := &redact.Redactor{}
	s.logger = secrets.Logger(cmp.Or(s.logger, zap.NewNop()))

	unlock, err := s.openDirectories()
	if err != nil {
		return err
	}

	defer unlock()

	types := slices.Concat([]meta.ResourceWithRD{&meta.ResourceDefinition{}, &meta.Namespace{}}, resources.All(), s.resources)

	node, runtime, err := s.assemble(secrets, types)
	if err != nil {
		return err
	}

	node.Secrets, node.Dependencies = secrets, runtime.GetDependencyGraph

	if s.listen != "" {
		if node.TLS, err = pki.OpenServer(s.pkiDir); err != nil {
			return err
		}
	}

	if err := define(ctx, node.State, types); err != nil {
		return err
	}

	listeners, err := s.openListeners(ctx)
	defer listeners.close()

	if err != nil {
		return err
	}

	s.logger.Info("started", append(listeners.fields, zap.String("version", version.String()))...)
	defer s.logger.Info("stopped; the kubelet keeps running")

	api := server.New(node, types, s.logger)
	group, ctx := errgroup.WithContext(ctx)

	if listeners.metrics != nil {
		counts := metrics.New()
		sources := metrics.Sources{State: node.State, Controllers: s.startupControllers(runtime), OpenCalls: api.OpenCalls, TLS: node.TLS}
		ctx, node.Changes.Observe = engine.WithObserver(ctx, counts.Reconciled), counts.Changed

		group.Go(func() error { return counts.Serve(ctx, listeners.metrics, sources) })
	}

	group.Go(func() error { return secrets.Follow(ctx, node.State) })
	group.Go(func() error { return runtime.Run(ctx) })
	group.Go(func() error { heap.Trim(ctx); return nil })
	group.Go(func() error { return node.Changes.Run(ctx) })
	group.Go(func() error { return node.Member.Run(ctx) })
	group.Go(func() error { api.Serve(ctx, listeners.api...); return nil })
	group.Go(func() error { return s.notifySystemd(ctx, node.Supervisor) })
	group.Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-hangups:
				_, _ = node.Changes.Submit(ctx, apply.Request{Cause: apply.Reload}) // the outcome goes to the log and the status
			}
		}
	})

	return group.Wait()
}

// startupControllers names the controllers that run a step at startup. A queue controller waits for an item.
func (s *settings) startupControllers(runtime *cosi.Runtime) []string {
	names := []string{apply.Name}
	graph, _ := runtime.GetDependencyGraph()

	for _, edge := range graph.Edges {
		queued := slices.ContainsFunc(s.qControllers, func(c controller.QController) bool { return c.Name() == edge.ControllerName })
		if !queued && !slices.Contains(names, edge.ControllerName) {
			names = append(names, edge.ControllerName)
		}
	}

	return names
}

// openDirectories locks the state directory, and returns the function that unlocks it. The path
// marks the kubelet as this agent's, so it is made canonical.
func (s *settings) openDirectories() (func(), error) {
	lock, err := statedir.Open(s.stateDir)
	if err != nil {
		return nil, err
	}

	unlock := func() { _ = lock.Close() }

	if s.configDir, err = filepath.Abs(s.configDir); err == nil {
		if s.stateDir, err = filepath.Abs(s.stateDir); err == nil {
			s.stateDir, err = filepath.EvalSymlinks(s.stateDir)
		}
	}

	if err != nil {
		unlock()
	}

	return unlock, err
}
