// Package hostcheck runs the host checks in the background, and publishes their results as
// HostChecks. It decides only when they run. To add a check, see platform/doctor/checks.go.
package hostcheck

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	// changeDelay keeps the checks from competing with the restart that a change causes, and merges
	// a burst of changes into one run.
	changeDelay    = 500 * time.Millisecond
	retryInterval  = 3 * time.Second
	resyncInterval = 5 * time.Minute
	// outageInterval replaces retryInterval for the remote checks when the node has lost its API server, as a whole fleet does at once.
	outageInterval = 30 * time.Second
)

// Controller publishes the HostChecks, which no other controller reads. Without a KubeletSpec, it checks for the default config.
func Controller() controller.Controller {
	planDefaults := doctor.DefaultsPlanner()

	return newController(doctor.Checks(), func(ctx context.Context, target doctor.Target, checks []*doctor.Check, report func(doctor.Outcome) error) error {
		if target.Spec.Config == "" {
			defaults, err := planDefaults(ctx)
			if err != nil {
				return err
			}

			target.Spec = defaults.Spec
		}

		return doctor.Stream(ctx, target, checks, report)
	})
}

// runFunc runs checks, and reports each outcome as soon as it is known.
type runFunc func(ctx context.Context, target doctor.Target, checks []*doctor.Check, report func(doctor.Outcome) error) error

func newController(checks []*doctor.Check, run runFunc) controller.Controller {
	return &reconcile.Controller{
		ID: "host.CheckController",
		In: []controller.Input{
			reconcile.Input[*k8s.KubeletSpec](), reconcile.Input[*k8s.KubeletSecrets](), reconcile.Input[*runtime.Service](), reconcile.Input[*k8s.NodeStatus](),
		},
		Out:  []controller.Output{reconcile.Output[*host.HostCheck]()},
		Step: (&scheduler{checks: checks, run: run, results: map[string]host.HostCheckSpec{}}).step,
	}
}

// scheduler decides which checks run when.
type scheduler struct {
	checks []*doctor.Check
	run    runFunc

	target  *doctor.Target
	node    k8s.NodeStatusSpec
	results map[string]host.HostCheckSpec
	// The next runs of all checks, of the local ones, of those whose result is not ok, and of the remote ones among these during an outage.
	all, local, notOK, outage deadline
}

func (s *scheduler) step(ctx context.Context, step *reconcile.Step) error {
	// Revisions are ignored, so that one that changes nothing for the kubelet triggers no run.
	target := doctor.Target{
		Spec:    pipeline.PeekSpec[*k8s.KubeletSpec](ctx, step, k8s.KubeletSpecID),
		Secrets: pipeline.PeekSpec[*k8s.KubeletSecrets](ctx, step, k8s.KubeletSecretsID),
		Service: pipeline.PeekSpec[*runtime.Service](ctx, step, runtime.KubeletServiceID),
	}

	if s.target == nil || s.target.Secrets != target.Secrets || !reflect.DeepEqual(s.target.Spec, target.Spec) {
		s.all.within(changeDelay)
	} else if !reflect.DeepEqual(s.target.Service, target.Service) {
		s.local.within(changeDelay)
	}

	s.target = &target
	s.followNode(pipeline.PeekSpec[*k8s.NodeStatus](ctx, step, k8s.NodeStatusID))
	s.runDue(ctx, step)
	s.local.within(resyncInterval)

	for _, check := range s.checks {
		if result := s.results[check.Name]; result.Result == host.CheckFailed || result.Result == host.CheckUnknown {
			step.Warn(doctor.Warning(check.Name, result))

			if s.inOutage(check) {
				s.outage.within(outageInterval)
			} else {
				s.notOK.within(retryInterval)
			}
		}
	}

	for _, next := range []deadline{s.all, s.local, s.notOK, s.outage} {
		if !next.IsZero() {
			step.After(time.Until(next.Time))
		}
	}

	return nil
}

// followNode looks for the cause as soon as the Node shows a symptom, such as DiskPressure or a lost connection.
func (s *scheduler) followNode(node k8s.NodeStatusSpec) {
	// The heartbeats change all the time.
	same := func(a, b k8s.NodeCondition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Message == b.Message
	}

	// An error that quotes a local port differs at each attempt. It matters only to a check that is not being repeated already.
	passes := func(c *doctor.Check) bool { return c.Kind == doctor.Remote && s.results[c.Name].Result == host.CheckOK }

	if node.Stale && (!s.node.Stale || node.StaleReason != s.node.StaleReason && slices.ContainsFunc(s.checks, passes)) {
		s.all.within(changeDelay)
	} else if !slices.EqualFunc(node.Conditions, s.node.Conditions, same) {
		s.local.within(changeDelay)
	}

	s.node = node
}

func (s *scheduler) inOutage(check *doctor.Check) bool {
	return check.Kind == doctor.Remote && s.node.Stale && s.node.UID != ""
}

func (s *scheduler) runDue(ctx context.Context, step *reconcile.Step) {
	all, local, notOK, outage := s.all.takeIfDue(), s.local.takeIfDue(), s.notOK.takeIfDue(), s.outage.takeIfDue()

	due := xslices.Filter(s.checks, func(check *doctor.Check) bool {
		retry := outage || notOK && !s.inOutage(check)

		return all || local && check.Kind != doctor.Remote || retry && s.results[check.Name].Result != host.CheckOK
	})
	if len(due) == 0 {
		return
	}

	err := s.run(ctx, *s.target, due, func(o doctor.Outcome) error {
		s.results[o.Name] = o.HostCheckSpec

		return reconcile.Put(ctx, step, host.NewHostCheck(o.Name, o.HostCheckSpec))
	})
	if err != nil {
		// This is only a warning: being unable to run the checks does not make the node unhealthy.
		step.Warn(fmt.Sprintf("the host was not checked: %v", err))
		s.all.within(retryInterval)
	}
}

// deadline is the time of a scheduled run, or zero if none is scheduled.
type deadline struct{ time.Time }

// within schedules a run. It only moves the deadline earlier.
func (d *deadline) within(delay time.Duration) {
	if at := time.Now().Add(delay); d.IsZero() || at.Before(d.Time) {
		d.Time = at
	}
}

// takeIfDue reports whether the deadline has passed, and clears it if so.
func (d *deadline) takeIfDue() bool {
	due := !d.IsZero() && !time.Now().Before(d.Time)
	if due {
		*d = deadline{}
	}

	return due
}
