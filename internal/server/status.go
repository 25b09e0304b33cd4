package server

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"google.golang.org/protobuf/types/known/timestamppb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/change"
	"github.com/keelson-project/keelson/internal/reconcile"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/version"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// read fills in a resource's spec, which stays zero if there is none.
func read[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, st state.State, empty *typed.Resource[S, E]) *typed.Resource[S, E] {
	if found, err := safe.StateGetResource(ctx, st, empty); err == nil {
		return found
	}

	return empty
}

func (n *nodeService) Status(ctx context.Context, _ *keelsonv1.StatusRequest) (*keelsonv1.StatusResponse, error) {
	list, err := safe.StateListAll[*runtime.ControllerStatus](ctx, n.State)
	if err != nil {
		return nil, err
	}

	response := summarize(slices.Collect(list.All()))
	response.AgentVersion, response.Paused, response.Kubelet = version.String(), n.Supervisor.Paused(), n.kubelet(ctx)
	response.Revision = uint32(reconcile.RevisionOf(read(ctx, n.State, config.NewMachineConfig(config.MachineConfigSpec{}))))

	// What the kubelet is told counts, whether it was chosen or came from extraArgs.
	response.Nodename = read(ctx, n.State, k8s.NewNodename(k8s.NodenameSpec{})).TypedSpec().Nodename

	for _, arg := range read(ctx, n.State, k8s.NewKubeletSpec(k8s.KubeletSpecSpec{})).TypedSpec().Args {
		if name, ok := strings.CutPrefix(arg, "--hostname-override="); ok {
			response.Nodename = name
		} else if addresses, ok := strings.CutPrefix(arg, "--node-ip="); ok {
			response.Addresses = strings.Split(addresses, ",")
		}
	}

	files, kubelet := n.Changes.Drift(ctx)
	if files != "" && !slices.ContainsFunc(response.GetProblems(), func(p *keelsonv1.Problem) bool { return p.GetSource() == change.Name }) {
		response.Problems = append(response.Problems, &keelsonv1.Problem{Source: change.Name, State: string(runtime.ControllerWaiting), Message: files})
	}

	if kubelet != "" {
		response.Warnings = append(response.Warnings, kubelet)
	}

	if len(response.GetProblems()) == 0 && !response.GetKubelet().GetHealthy() {
		response.Problems = append(response.Problems, &keelsonv1.Problem{
			Source: service.ControllerName, State: string(runtime.ControllerWaiting), Message: "waiting for the kubelet to start",
		})
	}

	response.Healthy = len(response.GetProblems()) == 0

	return response, nil
}

// summarize lists the problems in the order in which data flows, so that causes come first.
func summarize(statuses []*runtime.ControllerStatus) *keelsonv1.StatusResponse {
	stage := func(s *runtime.ControllerStatus) uint {
		namespace, _, _ := strings.Cut(s.Metadata().ID(), ".")

		return uint(slices.Index([]string{"config", "host", "k8s", "runtime"}, namespace)) // others go last
	}
	slices.SortStableFunc(statuses, func(a, b *runtime.ControllerStatus) int { return cmp.Compare(stage(a), stage(b)) })

	response := &keelsonv1.StatusResponse{}

	for _, status := range statuses {
		spec := status.TypedSpec()
		if spec.State != runtime.ControllerReady && spec.Input == "" {
			response.Problems = append(response.Problems, &keelsonv1.Problem{Source: status.Metadata().ID(), State: string(spec.State), Message: spec.Message})
		}

		// The change loop gives the same warnings as the controllers, with file and line.
		for _, warning := range spec.Warnings {
			if gist := gistOf(warning); !slices.ContainsFunc(response.GetWarnings(), func(known string) bool { return strings.Contains(known, gist) }) {
				response.Warnings = append(response.Warnings, warning)
			}
		}
	}

	return response
}

// gistOf drops a warning's key path, which the config may spell in two ways, and its hint.
func gistOf(warning string) string {
	if key, rest, ok := strings.Cut(warning, ": "); ok && !strings.Contains(key, " ") {
		warning = rest
	}

	gist, _, _ := strings.Cut(warning, "; ")

	return gist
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
