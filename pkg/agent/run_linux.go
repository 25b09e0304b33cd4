package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cosi-project/runtime/pkg/controller"
	cosi "github.com/cosi-project/runtime/pkg/controller/runtime"
	"github.com/cosi-project/runtime/pkg/controller/runtime/options"
	"github.com/cosi-project/runtime/pkg/logging"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/change"
	"github.com/keelson-project/keelson/internal/controllers"
	"github.com/keelson-project/keelson/internal/doctor"
	"github.com/keelson-project/keelson/internal/durable"
	fleetagent "github.com/keelson-project/keelson/internal/fleet/agent"
	"github.com/keelson-project/keelson/internal/heap"
	"github.com/keelson-project/keelson/internal/host"
	"github.com/keelson-project/keelson/internal/kube"
	"github.com/keelson-project/keelson/internal/kubeletlog"
	"github.com/keelson-project/keelson/internal/kubeprism"
	"github.com/keelson-project/keelson/internal/member"
	"github.com/keelson-project/keelson/internal/metrics"
	"github.com/keelson-project/keelson/internal/pki"
	"github.com/keelson-project/keelson/internal/reconcile"
	"github.com/keelson-project/keelson/internal/redact"
	"github.com/keelson-project/keelson/internal/server"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/container"
	"github.com/keelson-project/keelson/internal/service/runner/process"
	"github.com/keelson-project/keelson/internal/statedir"
	"github.com/keelson-project/keelson/internal/version"
	"github.com/keelson-project/keelson/resources"
)

func run(ctx context.Context, s *settings) error {
	// From here on a SIGHUP is kept for later, rather than fatal.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	defer signal.Stop(hangups)

	secrets := &redact.Redactor{}
	s.logger = secrets.Logger(cmp.Or(s.logger, zap.NewNop()))

	release, err := s.openDirectories()
	if err != nil {
		return err
	}

	defer release()

	node, engine, err := s.assemble(secrets)
	if err != nil {
		return err
	}

	node.Secrets, node.Dependencies = secrets, engine.GetDependencyGraph

	if s.listen != "" {
		if node.TLS, err = pki.OpenServer(s.pkiDir); err != nil {
			return err
		}
	}

	types := slices.Concat([]meta.ResourceWithRD{&meta.ResourceDefinition{}, &meta.Namespace{}}, resources.All(), s.resources)
	if err := define(ctx, node.State, types); err != nil {
		return err
	}

	listeners, err := s.openListeners(ctx)
	defer listeners.close()

	if err != nil {
		return err
	}

	s.logger.Info("started", append(listeners.fields, zap.String("version", version.String()))...)
	defer s.logger.Info("stopped; a running kubelet stays")

	api := server.New(node, types, s.logger)
	group, ctx := errgroup.WithContext(ctx)

	if listeners.metrics != nil {
		counts := metrics.New()
		sources := metrics.Sources{State: node.State, Controllers: s.steppers(engine), OpenCalls: api.OpenCalls, TLS: node.TLS}
		ctx, node.Changes.Observe = reconcile.WithObserver(ctx, counts.Reconciled), counts.Changed

		group.Go(func() error { return counts.Serve(ctx, listeners.metrics, sources) })
	}

	group.Go(func() error { return secrets.Follow(ctx, node.State) })
	group.Go(func() error { return engine.Run(ctx) })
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
				_, _ = node.Changes.Submit(ctx, change.Request{Cause: change.Reload}) // the outcome goes to the log and the status
			}
		}
	})

	return group.Wait()
}

// steppers names the controllers that take a step at their start. A queue controller waits for an item.
func (s *settings) steppers(engine *cosi.Runtime) []string {
	names := []string{change.Name}
	graph, _ := engine.GetDependencyGraph()

	for _, edge := range graph.Edges {
		queued := slices.ContainsFunc(s.qControllers, func(c controller.QController) bool { return c.Name() == edge.ControllerName })
		if !queued && !slices.Contains(names, edge.ControllerName) {
			names = append(names, edge.ControllerName)
		}
	}

	return names
}

// openDirectories returns the function that lets go of the state directory. Its path marks the
// kubelet as this agent's, so it has to come out the same however it was spelt.
func (s *settings) openDirectories() (func(), error) {
	lock, err := statedir.Open(s.stateDir)
	if err != nil {
		return nil, err
	}

	release := func() { _ = lock.Close() }

	if s.configDir, err = filepath.Abs(s.configDir); err == nil {
		if s.stateDir, err = filepath.Abs(s.stateDir); err == nil {
			s.stateDir, err = filepath.EvalSymlinks(s.stateDir)
		}
	}

	if err != nil {
		release()
	}

	return release, err
}

// assemble joins the parts. Nothing runs yet.
func (s *settings) assemble(secrets *redact.Redactor) (server.Node, *cosi.Runtime, error) {
	st, configs := state.WrapCore(reconcile.NewState()), &controllers.ConfigReader{}
	machine := &host.Machine{StateDir: s.stateDir, JoinedName: files.Tree{}.JoinedName}
	ways := runner.Either{Process: &process.Way{StateDir: s.stateDir}, Container: &container.Way{StateDir: s.stateDir}}

	supervisor, err := service.New(service.Edges{Runner: ways, Probes: service.Sockets{}, StateDir: s.stateDir})
	if err != nil {
		return server.Node{}, nil, err
	}

	cluster := kube.New(st, kube.CertificateFile)
	cluster.Redact = secrets.Text
	node := server.Node{State: st, Supervisor: supervisor, Cluster: cluster, Log: kubeletlog.In(s.stateDir), Changes: change.New(change.Edges{
		ConfigDir: s.configDir, StateDir: s.stateDir,
		Disk: durable.Private{}, State: st, Host: machine, Examiner: doctor.Examiner{}, Kubelets: ways,
		Supervisor: supervisor, Cluster: cluster, Redact: secrets.Text, Logger: s.logger.With(logging.Controller(change.Name)),
	})}
	node.Member = member.New(member.Edges{
		ConfigDir: s.configDir, StateDir: s.stateDir,
		State: st, Host: machine, Changes: node.Changes, Supervisor: supervisor, Cluster: cluster, Logger: s.logger,
	})

	engine, err := cosi.NewRuntime(reconcile.Resyncing(st), s.logger, options.WithMetrics(false))
	if err != nil {
		return node, nil, err
	}

	rollouts := fleetagent.Controller(&fleetagent.ThisNode{State: st, Changes: node.Changes, Redact: secrets.Text}, cluster.Generic)

	for _, c := range slices.Concat(
		controllers.All(configs, machine.AddressesInUse()), host.Controllers(machine, configs), cluster.Controllers(), s.controllers,
		[]controller.Controller{supervisor.Controller(), doctor.Controller(), kubeprism.Controller(configs), rollouts},
	) {
		if err := engine.RegisterController(reconcile.Hosted(c)); err != nil {
			return node, nil, fmt.Errorf("add the controller %s: %w", c.Name(), err)
		}
	}

	for _, c := range s.qControllers {
		if err := engine.RegisterQController(reconcile.HostedQueue(c)); err != nil {
			return node, nil, fmt.Errorf("add the controller %s: %w", c.Name(), err)
		}
	}

	return node, engine, nil
}
