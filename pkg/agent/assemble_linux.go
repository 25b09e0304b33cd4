package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/cosi-project/runtime/pkg/controller"
	cosi "github.com/cosi-project/runtime/pkg/controller/runtime"
	"github.com/cosi-project/runtime/pkg/logging"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/registry"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/controllers/configpatch"
	"github.com/keelson-project/keelson/internal/controllers/host"
	"github.com/keelson-project/keelson/internal/controllers/hostcheck"
	"github.com/keelson-project/keelson/internal/controllers/hostsettings"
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
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	platform "github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/hostprep"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	imageregistry "github.com/keelson-project/keelson/internal/platform/registry"
	"github.com/keelson-project/keelson/internal/platform/sanitize"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/service/runner/container"
	"github.com/keelson-project/keelson/internal/service/runner/proc"
	"github.com/keelson-project/keelson/internal/service/runner/process"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/internal/workflow/membership"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

// daemon is the assembled parts.
type daemon struct {
	server.Node

	runtime *cosi.Runtime
	// startup names the controllers that run a step at startup. A queue controller waits for an item.
	startup []string
	// launched is set if an earlier daemon has started a kubelet, whose secrets are then known.
	launched bool
}

// assemble connects the daemon's parts, from the lowest layer up. Nothing runs yet.
func (s *settings) assemble(secrets *redact.Redactor, types []meta.ResourceWithRD) (*daemon, error) {
	st, configs := state.WrapCore(engine.NewState()), &pipeline.ConfigReader{}

	events := eventlog.Open(s.stateDir, func(message string) string { return sanitize.CutDumps(secrets.Text(message)) })

	cluster := nodeclient.New(st, nodeclient.CertificateFile)
	cluster.Redact = secrets.Text

	backends := runner.Dispatcher{Process: &process.Backend{StateDir: s.stateDir}, Container: &container.Backend{StateDir: s.stateDir, ActiveSettings: configs.HostSettings(st)}}

	supervisor, err := service.New(service.Deps{Runner: backends, Probes: service.Sockets{}, StateDir: s.stateDir, Timeline: events})
	if err != nil {
		return nil, err
	}

	// The last kubelet's exit and its last log lines are recorded before any config is loaded, and may quote its secrets.
	last, _ := supervisor.LastLaunch()
	if last != nil {
		secrets.Learn(k8s.NewKubeletSpec(last.Spec))
		secrets.Learn(k8s.NewKubeletSecrets(last.Secrets))
	}

	machine := &platform.Machine{StateDir: s.stateDir, JoinedName: files.Tree{}.JoinedName, BootID: supervisor.BootID}
	hostSettings := hostprep.New(hostprep.Deps{StateDir: s.stateDir, BootID: supervisor.BootID, InContainer: platform.InContainer})
	nodeChecker := nodecheck.Node{
		State: st, LastLaunch: supervisor.LastLaunch, LeaseRenewed: cluster.LeaseRenewed,
		Log: kubeletlog.In(s.stateDir), CertificateFile: nodeclient.CertificateFile, Environment: proc.Inherited(),
	}
	changes := apply.New(apply.Deps{
		ConfigDir: s.configDir, StateDir: s.stateDir, NodeChecker: nodeChecker, ProbeRegistry: imageregistry.Probe, HostSettings: hostSettings,
		Disk: fsutil.Private{}, State: st, Host: machine, HostChecker: doctor.HostChecker{}, Kubelets: backends,
		Supervisor: supervisor, Cluster: cluster, Timeline: events, Redact: secrets.Text, Logger: s.logger.With(logging.Controller(apply.Name)),
	})

	// Every built-in controller is registered here.
	controllers := slices.Concat(
		pipeline.All(configs, machine.AddressesInUse(), pipeline.WarnOnly),
		hostsettings.Controllers(hostSettings, configs, supervisor.Paused),
		host.Controllers(machine, configs, hostsettings.ControllerName),
		node.Controllers(cluster, supervisor),
		[]controller.Controller{
			kubelet.Controller(supervisor),
			hostcheck.Controller(),
			kubeprism.Controller(configs),
			configpatch.Controller(changes),
			nodepatch.Controller(&fleetnode.Node{State: st, Changes: changes, Redact: secrets.Text}, cluster.Generic),
		},
		s.controllers,
	)

	member := membership.New(membership.Deps{
		ConfigDir: s.configDir, StateDir: s.stateDir, ClearOnReset: clearedOnReset(controllers, types),
		State: st, Host: machine, HostSettings: hostSettings, Changes: changes, Supervisor: supervisor, Cluster: cluster, Logger: s.logger,
	})

	runtime, err := engine.NewRuntime(st, s.logger, controllers, s.qControllers)
	if err != nil {
		return nil, err
	}

	api := server.Node{
		State: st, Supervisor: supervisor, Cluster: cluster, Log: kubeletlog.In(s.stateDir), Changes: changes, Member: member,
		Secrets: secrets, Timeline: events, Disks: doctor.NewDiskProbe(), Dependencies: runtime.GetDependencyGraph,
	}

	return &daemon{Node: api, runtime: runtime, launched: last != nil, startup: append(xslices.Map(controllers, controller.Controller.Name), apply.Name)}, nil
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

// define publishes the types and their namespaces, for clients to discover. It fails at startup on two
// mistakes that COSI would only report at the first read: a type that cannot be served, and an alias used twice.
func define(ctx context.Context, st state.State, types []meta.ResourceWithRD) error {
	aliases, namespaces := map[string]string{}, map[string]bool{}

	for _, t := range types {
		definition := t.ResourceDefinition()
		if err := definition.Fill(); err != nil {
			return fmt.Errorf("define the type %s: %w", definition.Type, err)
		}

		for _, alias := range definition.AllAliases {
			if owner, taken := aliases[alias]; taken && owner != definition.Type {
				return fmt.Errorf("define the type %s: %s already has the alias %q; set SkipAutomaticAliases, and list others", definition.Type, owner, alias)
			}

			aliases[alias] = definition.Type
		}

		sample := t.DeepCopy()
		*sample.Metadata() = resource.NewMetadata(definition.DefaultNamespace, definition.Type, "sample", resource.VersionUndefined)

		if _, err := protobuf.FromResource(sample); err != nil {
			return fmt.Errorf("define the type %s: %w; see protobuf.RegisterDynamic", definition.Type, err)
		}

		if err := registry.NewResourceRegistry(st).Register(ctx, t); err != nil {
			return fmt.Errorf("define the type %s: %w", definition.Type, err)
		}

		namespaces[definition.DefaultNamespace] = true
	}

	for namespace := range namespaces {
		if err := registry.NewNamespaceRegistry(st).Register(ctx, namespace, ""); err != nil {
			return err
		}
	}

	return nil
}
