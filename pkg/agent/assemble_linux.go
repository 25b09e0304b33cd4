package agent

import (
	"fmt"
	"slices"

	"github.com/cosi-project/runtime/pkg/controller"
	cosi "github.com/cosi-project/runtime/pkg/controller/runtime"
	"github.com/cosi-project/runtime/pkg/controller/runtime/options"
	"github.com/cosi-project/runtime/pkg/logging"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/cosi-project/runtime/pkg/resource"

	"github.com/keelson-project/keelson/internal/controllers/host"
	"github.com/keelson-project/keelson/internal/controllers/hostcheck"
	"github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/internal/controllers/kubeprism"
	"github.com/keelson-project/keelson/internal/controllers/node"
	"github.com/keelson-project/keelson/internal/controllers/nodepatch"
	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/internal/daemon/fleetnode"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/daemon/server"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	platform "github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/container"
	"github.com/keelson-project/keelson/internal/service/runner/process"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/membership"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// assemble connects the daemon's parts, from the lowest layer up. Nothing runs yet.
func (s *settings) assemble(secrets *redact.Redactor, types []meta.ResourceWithRD) (server.Node, *cosi.Runtime, error) {
	st, configs := state.WrapCore(engine.NewState()), &pipeline.ConfigReader{}
	machine := &platform.Machine{StateDir: s.stateDir, JoinedName: files.Tree{}.JoinedName}

	cluster := nodeclient.New(st, nodeclient.CertificateFile)
	cluster.Redact = secrets.Text

	backends := runner.Dispatcher{Process: &process.Backend{StateDir: s.stateDir}, Container: &container.Backend{StateDir: s.stateDir}}

	supervisor, err := service.New(service.Deps{Runner: backends, Probes: service.Sockets{}, StateDir: s.stateDir})
	if err != nil {
		return server.Node{}, nil, err
	}

	changes := apply.New(apply.Deps{
		ConfigDir: s.configDir, StateDir: s.stateDir,
		Disk: fsutil.Private{}, State: st, Host: machine, HostChecker: doctor.HostChecker{}, Kubelets: backends,
		Supervisor: supervisor, Cluster: cluster, Redact: secrets.Text, Logger: s.logger.With(logging.Controller(apply.Name)),
	})

	// Every built-in controller is registered here.
	controllers := slices.Concat(
		pipeline.All(configs, machine.AddressesInUse()),
		host.Controllers(machine, configs),
		node.Controllers(cluster),
		[]controller.Controller{
			kubelet.Controller(supervisor),
			hostcheck.Controller(),
			kubeprism.Controller(configs),
			nodepatch.Controller(&fleetnode.Node{State: st, Changes: changes, Redact: secrets.Text}, cluster.Generic),
		},
		s.controllers,
	)

	member := membership.New(membership.Deps{
		ConfigDir: s.configDir, StateDir: s.stateDir, ClearOnReset: clearedOnReset(controllers, types),
		State: st, Host: machine, Changes: changes, Supervisor: supervisor, Cluster: cluster, Logger: s.logger,
	})

	runtime, err := s.newRuntime(st, controllers)

	return server.Node{State: st, Supervisor: supervisor, Cluster: cluster, Log: kubeletlog.In(s.stateDir), Changes: changes, Member: member}, runtime, err
}

func (s *settings) newRuntime(st state.State, controllers []controller.Controller) (*cosi.Runtime, error) {
	runtime, err := cosi.NewRuntime(engine.Resyncing(st), s.logger, options.WithMetrics(false))
	if err != nil {
		return nil, err
	}

	for _, c := range controllers {
		if err := runtime.RegisterController(engine.Hosted(c)); err != nil {
			return nil, fmt.Errorf("add the controller %s: %w", c.Name(), err)
		}
	}

	for _, c := range s.qControllers {
		if err := runtime.RegisterQController(engine.HostedQueue(c)); err != nil {
			return nil, fmt.Errorf("add the controller %s: %w", c.Name(), err)
		}
	}

	return runtime, nil
}

// clearedOnReset lists the outputs of the controllers that set ClearOnReset, in the controllers' order.
func clearedOnReset(controllers []controller.Controller, types []meta.ResourceWithRD) (kinds []resource.Kind) {
	namespaces := map[resource.Type]resource.Namespace{}
	for _, t := range types {
		namespaces[t.ResourceDefinition().Type] = t.ResourceDefinition().DefaultNamespace
	}

	for _, c := range controllers {
		if c, ok := c.(*reconcile.Controller); ok && c.ClearOnReset {
			for _, output := range c.Out {
				kinds = append(kinds, resource.NewMetadata(namespaces[output.Type], output.Type, "", resource.VersionUndefined))
			}
		}
	}

	return kinds
}
