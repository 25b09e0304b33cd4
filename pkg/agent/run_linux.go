package agent

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/daemon/health"
	"github.com/keelson-project/keelson/internal/daemon/heap"
	"github.com/keelson-project/keelson/internal/daemon/metrics"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/daemon/server"
	"github.com/keelson-project/keelson/internal/daemon/timeline"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/platform/hostspeed"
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

	ctx = hostspeed.Measured(ctx)
	secrets := &redact.Redactor{}
	s.logger = secrets.Logger(cmp.Or(s.logger, zap.NewNop()))

	lock, err := statedir.Open(s.stateDir)
	if err != nil {
		return err
	}

	defer func() { _ = lock.Close() }()

	if err := s.resolveDirectories(); err != nil {
		return err
	}

	types := slices.Concat([]meta.ResourceWithRD{&meta.ResourceDefinition{}, &meta.Namespace{}}, resources.All(), s.resources)

	node, err := s.assemble(secrets, types)
	if err != nil {
		return err
	}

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

	defer timeline.Start(node.Timeline, node.Supervisor.BootID())()

	api := server.New(node.Node, types, s.logger)
	monitor := &health.Monitor{State: node.State, Facts: node.Facts, SetCondition: node.Cluster.SetCondition, Record: node.Timeline.Record}
	group, ctx := errgroup.WithContext(ctx)

	if listeners.metrics != nil {
		counts := metrics.New()
		sources := metrics.Sources{State: node.State, Controllers: node.startup, OpenCalls: api.OpenCalls, Health: monitor.Health, TLS: node.TLS}
		ctx, node.Changes.Observe = engine.WithObserver(ctx, counts.Reconciled), counts.Changed

		group.Go(func() error { return counts.Serve(ctx, listeners.metrics, sources) })
	}

	copyLog := s.prepareJournal(ctx, node)

	group.Go(func() error { copyLog(); return nil })
	group.Go(func() error { return timeline.WatchAPIServer(ctx, node.Timeline, node.Cluster) })
	group.Go(func() error { return timeline.WatchNode(ctx, node.Timeline, node.Cluster) })
	group.Go(func() error { return timeline.WatchRuntime(ctx, node.Timeline, node.State) })
	group.Go(func() error { return secrets.Follow(ctx, node.State) })
	group.Go(func() error { return node.runtime.Run(ctx) })
	group.Go(func() error { return monitor.Run(ctx) })
	group.Go(func() error { heap.Trim(ctx); return nil })
	group.Go(func() error { return node.Changes.Run(ctx) })
	group.Go(func() error { return node.Member.Run(ctx) })
	group.Go(func() error { api.Serve(ctx, listeners.api...); return nil })
	group.Go(func() error { return s.notifySystemd(ctx, node.Supervisor, node.Changes) })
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

// resolveDirectories makes the state directory's path canonical, since it marks the kubelet as this agent's.
func (s *settings) resolveDirectories() (err error) {
	if s.configDir, err = filepath.Abs(s.configDir); err != nil {
		return err
	}

	if s.stateDir, err = filepath.Abs(s.stateDir); err == nil {
		s.stateDir, err = filepath.EvalSymlinks(s.stateDir)
	}

	return err
}

// listeners are opened before anything runs, so that a wrong flag changes nothing on the node.
type listeners struct {
	api []net.Listener
	// metrics is nil without --metrics-listen.
	metrics net.Listener
	// fields has the addresses for the log, with any ports that the kernel chose.
	fields []zap.Field
}

func (s *settings) openListeners(ctx context.Context) (l listeners, err error) {
	socket, err := server.Listen(ctx, s.socket)
	if err != nil {
		return l, err
	}

	l.api, l.fields = []net.Listener{socket}, []zap.Field{zap.String("socket", s.socket)}

	if s.listen != "" {
		listener, err := l.tcp(ctx, "listen", s.listen)
		if err != nil {
			return l, err
		}

		l.api = append(l.api, listener)
	}

	if s.metricsListen != "" {
		l.metrics, err = l.tcp(ctx, "metrics-listen", s.metricsListen)
	}

	return l, err
}

func (l *listeners) tcp(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give --%s a free port, as HOST:PORT or :PORT", err, flag)
	}

	l.fields = append(l.fields, zap.Stringer(flag, listener.Addr()))

	return listener, nil
}

func (l listeners) close() {
	for _, listener := range append(slices.Clip(l.api), l.metrics) {
		if listener != nil {
			_ = listener.Close()
		}
	}
}
