package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/protobuf/types/known/timestamppb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/daemon/diagnosis"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// read returns the stored resource, or empty if there is none.
func read[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, st state.State, empty *typed.Resource[S, E]) *typed.Resource[S, E] {
	if found, err := safe.StateGetResource(ctx, st, empty); err == nil {
		return found
	}

	return empty
}

func (n *nodeService) Version(ctx context.Context, _ *keelsonv1.VersionRequest) (*keelsonv1.VersionResponse, error) {
	return &keelsonv1.VersionResponse{Version: version.String(), Caller: callerOf(ctx).name, Role: callerOf(ctx).role.String()}, nil
}

func (n *nodeService) Status(ctx context.Context, _ *keelsonv1.StatusRequest) (*keelsonv1.StatusResponse, error) {
	n.awaitStartup(ctx)

	release, err := n.reports.acquire(ctx)
	if err != nil {
		return nil, err
	}

	defer release()

	facts, err := n.Facts(ctx)
	if err != nil {
		return nil, err
	}

	response := &keelsonv1.StatusResponse{
		AgentVersion: version.String(), Paused: n.Supervisor.Paused(), Kubelet: n.kubelet(ctx), Node: nodeOf(facts.Node),
		Revision: uint32(engine.RevisionOf(read(ctx, n.State, config.NewMachineConfig(config.MachineConfigSpec{})))),
		Nodename: read(ctx, n.State, k8s.NewNodename(k8s.NodenameSpec{})).TypedSpec().Nodename,
	}

	setIdentity(response, *read(ctx, n.State, k8s.NewKubeletSpec(k8s.KubeletSpecSpec{})).TypedSpec())

	// The warnings below may ask containerd, and must not wait for one that is hung.
	if facts.UnreachableRuntime != "" {
		var cancel context.CancelFunc

		ctx, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
	}

	files, kubelet := n.Changes.Drift(ctx)
	facts.Drift = files

	response.Problems, response.Warnings = diagnosis.Diagnose(facts)
	response.Warnings = slices.DeleteFunc(append(response.Warnings, kubelet, n.certificateWarning(facts.Now)), func(w string) bool { return w == "" })

	if facts.Kubelet.Healthy {
		response.Warnings = append(response.Warnings, n.Changes.NodeChecker.StaticPodWarnings(ctx)...)
	}

	response.Healthy = len(response.GetProblems()) == 0

	return response, nil
}

// awaitStartup gives a restarted agent a moment to find its kubelet and its cluster, so that it does not report them as missing.
func (n *nodeService) awaitStartup(ctx context.Context) {
	left := 2*time.Second - time.Since(n.started)
	if left <= 0 {
		return
	} else if last, _ := n.Supervisor.LastLaunch(); last != nil {
		nodestate.Until(ctx, n.State, left, func(s nodestate.Snapshot) bool {
			return s.Service.Healthy && s.Service.Revision > 0 && (s.Connected() || !last.Registers())
		})
	}
}

// setIdentity reports the name and addresses that the kubelet uses, which extraArgs can override.
func setIdentity(response *keelsonv1.StatusResponse, spec k8s.KubeletSpecSpec) {
	kubelet := launch.Launch{Spec: spec}
	response.Nodename = cmp.Or(kubelet.Nodename(), response.GetNodename())

	if addresses := flags.Parse(spec.Args).Get("node-ip"); addresses != "" {
		response.Addresses = strings.Split(addresses, ",")
	}
}

// stuckAfter is far longer than any short step of the apply loop takes, and shorter than the watchdog's limit.
const stuckAfter = time.Minute

// Facts gathers what the diagnosis needs, for Status and for the health monitor. The monitor calls it on an idle node, so it must be cheap.
func (n Node) Facts(ctx context.Context) (diagnosis.Facts, error) {
	controllers, controllersErr := safe.StateListAll[*runtime.ControllerStatus](ctx, n.State)
	checks, checksErr := safe.StateListAll[*host.HostCheck](ctx, n.State)

	facts := diagnosis.Facts{
		Now: time.Now(), Controllers: slices.Collect(controllers.All()), Checks: slices.Collect(checks.All()),
		Kubelet:        *read(ctx, n.State, runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{})).TypedSpec(),
		StateDisk:      n.Disks.StateDisk(ctx, n.Changes.StateDir),
		ApplyLoopStuck: clock.SlowdownOf(ctx).Exceeds(n.Changes.Busy(), stuckAfter),
	}

	if node, err := safe.StateGetByID[*k8s.NodeStatus](ctx, n.State, k8s.NodeStatusID); err == nil {
		facts.Node = node.TypedSpec()
	}

	// No controller probes the runtime while the kubelet runs, and the Node takes half a minute to report it.
	if endpoint := read(ctx, n.State, host.NewHostProfile(host.HostProfileSpec{})).TypedSpec().RuntimeEndpoint; endpoint != "" {
		if facts.RuntimeFault = doctor.ProbeRuntime(ctx, endpoint); facts.RuntimeFault != "" {
			facts.UnreachableRuntime = endpoint
		}
	}

	if spec, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, n.State, k8s.KubeletSpecID); err == nil {
		facts.Checks = n.Disks.KubeletDisk(ctx, (&launch.Launch{Spec: *spec.TypedSpec()}).RootDir(), facts.Checks)
	}

	return facts, errors.Join(controllersErr, checksErr)
}

// certificateWarning checks the API's own certificate, which is not renewed automatically.
func (n *nodeService) certificateWarning(now time.Time) string {
	const notice = 30 * 24 * time.Hour

	if n.TLS == nil {
		return ""
	} else if err := n.TLS.CheckCRL(); err != nil {
		return err.Error()
	}

	switch expires, err := n.TLS.Check(); {
	case err != nil:
		return fmt.Sprintf("the API keeps using its previous certificates, because the files in --pki-dir are invalid: %v", err)
	case expires.Sub(now) < notice:
		return "the API's certificate expires on " + expires.Format("2006-01-02 15:04 MST") + "; renew it with `keelson pki init`"
	default:
		return ""
	}
}

func nodeOf(status *k8s.NodeStatusSpec) *keelsonv1.Node {
	if status == nil {
		return nil
	}

	node := &keelsonv1.Node{
		Stale: status.Stale, StaleReason: status.StaleReason, Registered: status.UID != "",
		Ready: status.Ready, Unschedulable: status.Unschedulable, ServerVersion: status.ServerVersion,
	}

	for _, c := range status.Conditions {
		node.Conditions = append(node.Conditions, &keelsonv1.NodeCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, Message: c.Message, Since: timestamp(c.Since)})
	}

	return node
}

func (n *nodeService) kubelet(ctx context.Context) *keelsonv1.Kubelet {
	spec := read(ctx, n.State, runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{State: runtime.ServiceWaiting})).TypedSpec()
	pin := read(ctx, n.State, config.NewMachineConfig(config.MachineConfigSpec{})).TypedSpec().Kubelet

	kubelet := &keelsonv1.Kubelet{
		State: string(spec.State), Healthy: spec.Healthy, Pid: int32(spec.PID), Restarts: int32(spec.Restarts),
		Version: pin.Version, Source: pin.Source, Started: timestamp(spec.Started),
		ClientCertificateExpires: timestamp(spec.ClientCertificateExpires), ServingCertificateExpires: timestamp(spec.ServingCertificateExpires),
	}
	if exit := spec.LastExit; exit != nil {
		kubelet.LastExit = &keelsonv1.Exit{Time: timestamp(exit.Time), Code: int32(exit.Code), Reason: exit.Reason}
	}

	return kubelet
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}

	return timestamppb.New(t)
}

func (n *nodeService) Graph(ctx context.Context, _ *keelsonv1.GraphRequest) (*keelsonv1.GraphResponse, error) {
	graph, err := n.Dependencies()
	if err != nil {
		return nil, err
	}

	// The apply loop is not a COSI controller, so it is missing from the runtime's graph.
	controllers := map[string]*keelsonv1.Controller{apply.Name: {
		Name: apply.Name, Inputs: []string{k8s.NodeStatusType, runtime.ServiceType}, Outputs: []string{config.MachineConfigType, config.RevisionType},
	}}

	for _, edge := range graph.Edges {
		if controllers[edge.ControllerName] == nil {
			controllers[edge.ControllerName] = &keelsonv1.Controller{Name: edge.ControllerName}
		}

		switch c := controllers[edge.ControllerName]; edge.EdgeType {
		case controller.EdgeOutputExclusive, controller.EdgeOutputShared:
			// Every controller writes its status, so that is shown only where another one reads it.
			if edge.ResourceType != runtime.ControllerStatusType || slices.ContainsFunc(graph.Edges, func(input controller.DependencyEdge) bool {
				return input.ResourceType == edge.ResourceType && input.ResourceID == edge.ControllerName
			}) {
				c.Outputs = append(c.Outputs, edge.ResourceType)
			}
		case controller.EdgeInputDestroyReady, controller.EdgeInputQMappedDestroyReady: // its own outputs
		default:
			c.Inputs = append(c.Inputs, edge.ResourceType)
		}
	}

	response := &keelsonv1.GraphResponse{}

	for _, name := range slices.Sorted(maps.Keys(controllers)) {
		c, status := controllers[name], read(ctx, n.State, runtime.NewControllerStatus(name, runtime.ControllerStatusSpec{})).TypedSpec()
		c.State, c.Message = string(status.State), status.Message
		c.Inputs, c.Outputs = slices.Compact(slices.Sorted(slices.Values(c.Inputs))), slices.Sorted(slices.Values(c.Outputs))
		response.Controllers = append(response.Controllers, c)
	}

	return response, nil
}
