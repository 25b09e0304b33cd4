package membership

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"

	"github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/runtime"
)

// hasRegistered takes no Node for this kubelet's that it has not reported on: one may be left from an earlier life.
func hasRegistered(s nodestate.Snapshot) bool {
	return s.Connected() && s.Service.Healthy && !s.Condition("Ready").Heartbeat.Before(s.Service.Started.Truncate(time.Second))
}

// await waits for the Node, and ends the join with success if it has registered.
func (j *joining) await(ctx context.Context, success apply.Outcome) {
	// What passes within this time is the ordinary course of a start.
	const noticeable = 2 * time.Second

	var (
		sight       nodestate.Snapshot
		said, cause string
		began       = time.Now()
	)

	j.progress("register", "waiting for the kubelet to register")

	_ = probation.Await(ctx, j.State, func(s nodestate.Snapshot, now time.Time) probation.Verdict {
		if ctx.Err() != nil {
			return probation.Verdict{}
		}

		if hasRegistered(s) && !j.Registered && j.WaitReady && !s.Node.Ready {
			j.progress("ready", "registered; waiting for the Node to be Ready")
		}

		sight, j.Registered, j.Ready = s, j.Registered || hasRegistered(s), hasRegistered(s) && s.Node.Ready
		if j.Ready || j.Registered && !j.WaitReady {
			return probation.Verdict{Passed: true}
		}

		if cause = j.cause(ctx, s); cause != said && now.Sub(began) > noticeable {
			said = cause
			j.progress("wait", cause)
		}

		return probation.Verdict{}
	})

	if j.Nodename = cmp.Or(sight.Node.Nodename, j.Nodename); !j.Registered {
		j.end(apply.Pending, errors.New(cmp.Or(cause, "waiting for the kubelet to register")))

		return
	}

	j.conclude(context.WithoutCancel(ctx), sight, success)
}

// cause is the first thing that is wrong along the way from the config to the Node.
func (j *joining) cause(ctx context.Context, s nodestate.Snapshot) string {
	if hasRegistered(s) {
		return "the Node is not Ready: " + s.Condition("Ready").Message
	}

	list, _ := safe.StateListAll[*runtime.ControllerStatus](ctx, j.State) // the state is in memory
	statuses := slices.Collect(list.All())

	// The rest are in the order of their names, which is that of the pipeline's namespaces.
	slices.SortStableFunc(statuses, func(a, b *runtime.ControllerStatus) int {
		ranks := map[string]int{apply.Name: -2, kubelet.ControllerName: -1}

		return cmp.Compare(ranks[a.Metadata().ID()], ranks[b.Metadata().ID()])
	})

	for _, status := range statuses {
		if spec := status.TypedSpec(); spec.State != runtime.ControllerReady && spec.Input == "" {
			return spec.Message
		}
	}

	return "waiting for the kubelet to register"
}

// conclude is for a node that has registered. The join stands whatever else is wrong.
func (j *joining) conclude(ctx context.Context, s nodestate.Snapshot, success apply.Outcome) {
	j.Outcome = success

	active, planned, err := j.Changes.PlanActive(ctx)
	if err != nil {
		return // it has been reset in the meantime
	}

	j.warn(planned.Problems.Lines(machineconfig.SeverityWarning)...)

	if s.Node.Unschedulable {
		j.warn("the Node is cordoned; `kubectl uncordon " + j.Nodename + "` lets pods onto it")
	}

	if j.Ready {
		return
	}

	// The runtime is asked, since a Node's first report comes before the kubelet has done so.
	if report, err := cri.Examine(ctx, active.Host.RuntimeEndpoint); err == nil && report.NetworkFault != "" {
		j.warn("the host has no pod network yet, so the Node is not Ready until a CNI plugin is set up; `keelson doctor` says what is missing")
	} else if j.WaitReady {
		j.end(apply.Pending, errors.New("the Node is not Ready: "+s.Condition("Ready").Message))
	}
}
