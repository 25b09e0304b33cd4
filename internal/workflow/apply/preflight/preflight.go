// Package preflight checks a change before anything is written, while the old kubelet still runs.
// The checks are in checks.go.
package preflight

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/hostprep"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Supervisor is what the checks need from the service layer.
type Supervisor interface {
	// LastLaunch is nil on a node that has never run a kubelet.
	LastLaunch() (*launch.Launch, error)
	// Admit returns what a launch lacks to replace the last one, such as a free port.
	Admit(context.Context, *launch.Launch) error
	NeedsToken(*launch.Launch) bool
}

// HostChecker is what the checks need from the host, beyond its facts.
type HostChecker interface {
	// Preflight finds what is certain to stop a kubelet with this spec.
	Preflight(spec k8s.KubeletSpecSpec, runtimeCgroupDriver string) kubelet.Findings
	CheckAPIServer(ctx context.Context, l *launch.Launch, useToken bool) kubelet.Findings
	Usage(context.Context, *launch.Launch) map[string]launch.Usage
	Pods(context.Context, *launch.Launch) ([]cri.Pod, error)
}

// HostSettings is implemented by hostprep.Host.
type HostSettings interface {
	Preview(ctx context.Context, from, to *machineconfig.Config) hostprep.Preview
}

// Cluster is what the checks need from Kubernetes, beyond the node's resources.
type Cluster interface {
	ServerVersion(context.Context) (string, error)
}

// Checker runs the checks. It changes nothing, and is safe for concurrent use.
type Checker struct {
	State        state.State
	Store        *store.Store
	Host         host.Source
	HostChecker  HostChecker
	HostSettings HostSettings
	Kubelets     runner.Pinner
	Supervisor   Supervisor
	Cluster      Cluster
	AgentStarted time.Time

	ProbeRegistry RegistryProbe
}

// Input is a change to check.
type Input struct {
	Revision *store.Revision
	// Problems were found while loading the revision's files.
	Problems machineconfig.Problems
	// RulesOnly skips all but the config rules: nothing has changed, or no kubelet could be pinned.
	RulesOnly    bool
	Force, Drain bool
	// Rollout is set for a NodePatch, which no one watches and no one can force.
	Rollout bool
	// AtStart is set for the change that the agent makes when it starts, when the network may still be down.
	AtStart bool
	// ActivationDeferred is set if the last good revision has not been activated, so another one may be running.
	ActivationDeferred bool
	Progress           func(string)
	// Previous is the result of the last attempt, if the change is being retried.
	Previous Result
}

// Result is what the checks found out, as far as they got.
type Result struct {
	// Warnings are about the config, and hold as long as it does. Notes are about this change only.
	Warnings, Notes []string
	Difference      *Difference
	Launch          *launch.Launch
	Restarts        bool
	// ChangesStaticPods is set if machine.pods differs from the last good revision's.
	ChangesStaticPods bool
	// ChangesHost is set if the host settings differ from the last good revision's.
	ChangesHost bool
	// DisruptsPods is set if the change disrupts pods, and --drain or --force has allowed that.
	DisruptsPods bool
	// Code is that of the first error in the config, if the change is refused for one.
	Code string

	// validated is the spec that the kubelet binary has validated, with kubeletFindings as its answer.
	validated       k8s.KubeletSpecSpec
	kubeletFindings kubelet.Findings
}

// Difference compares two revisions. It holds secrets.
type Difference struct {
	From, To plan.Side
	Files    []string
}

type retryableError struct{ error }

func (e retryableError) Unwrap() error { return e.error }

// Retryable marks an error that may go away without an edit to the config. It returns nil for nil.
func Retryable(err error) error { return retryableIf(true, err) }

// IsRetryable reports whether err was marked by Retryable.
func IsRetryable(err error) bool { return errors.As(err, new(retryableError)) }

func retryableIf(retryable bool, err error) error {
	if !retryable || err == nil {
		return err
	}

	return retryableError{err}
}

// change is what each check is given.
type change struct {
	*Checker
	Input
	Result

	plan        plan.Plan
	hostPreview hostprep.Preview
	// last is what the kubelet last ran with. It is nil on a node that has never run one.
	last *launch.Launch
}

// Run runs the config rules and then each check, and returns the first error.
func (k *Checker) Run(ctx context.Context, in Input) (Result, error) {
	c := &change{Checker: k, Input: in, Result: in.Previous}
	c.Notes, c.DisruptsPods, c.Code = nil, false, ""

	if err := c.checkRules(ctx); err != nil {
		return c.Result, err
	} else if err := c.checkHostSettings(); err != nil || in.RulesOnly {
		return c.Result, err
	}

	if err := c.compareWithRunning(ctx); err != nil {
		return c.Result, err
	}

	c.Progress("checking the change against the host and running pods")

	for _, check := range checks() {
		if err := check(ctx, c); err != nil {
			return c.Result, err
		}
	}

	return c.Result, nil
}

// report locates findings in the config files. It keeps the warnings, and returns the errors.
func (c *change) report(findings kubelet.Findings) error {
	c.Problems = plan.AppendFindings(c.Problems, c.Revision.Config, findings)
	c.Problems.Sort(c.Revision.AllLayers())
	c.Warnings = c.Problems.Lines(machineconfig.SeverityWarning)

	if err := c.Problems.Err(); err != nil {
		c.Code = plan.FirstErrorCode(c.Problems)

		return reconcile.Invalid(err)
	}

	return nil
}

func (c *change) checkRules(ctx context.Context) error {
	facts, err := c.Facts(ctx, c.Revision)
	if err != nil {
		return Retryable(err)
	}

	c.previewHost(ctx, &facts)
	c.plan = plan.Make(c.Revision.Config, facts)

	// With no kubelet pinned, the rules are those of a guessed version.
	guessed := c.Problems.Err() == nil && c.Revision.Kubelet.Source == ""
	c.Problems = slices.Concat(c.Problems, c.plan.Problems)

	// On a working node, a missing hostname or address is an error instead of a wait.
	if len(c.plan.Unmet) > 0 && c.activeHasSpec(ctx) {
		c.Problems = append(c.Problems, c.plan.Unmet...)
	}

	return retryableIf(guessed, c.report(nil))
}

// compareWithRunning works out the new launch, and how it differs from what runs.
func (c *change) compareWithRunning(ctx context.Context) (err error) {
	good := c.Store.Good()
	if good.Phase == store.Kept && !c.ActivationDeferred {
		c.awaitStartup(ctx, good)
	}

	// A node that has never run a kubelet loses nothing by accepting a config that has to wait.
	// Any other node keeps its revision until the host's facts are known, and early in a boot they may be unknown.
	switch c.last, err = c.Supervisor.LastLaunch(); {
	case err != nil:
		return Retryable(err)
	case c.last != nil && len(c.plan.Unmet) > 0:
		c.Problems = append(c.Problems, c.plan.Unmet...)

		return Retryable(c.report(nil))
	case c.last != nil && len(c.plan.Spec.Awaits) > 0: // the kubelet is pinned, so this is containerd
		return Retryable(reason.With(reason.RuntimeUnavailable, reconcile.Waiting("%s, to run the preflight checks", c.plan.Spec.Awaits[0])))
	}

	if c.Launch, err = launch.New(c.plan.Spec, plan.KubeletSecrets(c.Revision.Config), plan.StaticPods(c.Revision.Config)); err != nil {
		return reconcile.Invalid(err)
	}

	c.Restarts = c.last == nil || c.last.Digest != c.Launch.Digest

	if good.Exists() {
		c.Difference = &Difference{From: c.Side(ctx, good), To: plan.Side{Config: c.Revision.Config, Spec: c.plan.Spec}, Files: c.Revision.Changed}
		c.ChangesStaticPods = !maps.Equal(plan.StaticPods(good.Config), c.Launch.Pods)

		// A restart that the last good revision needs anyway is not caused by this change.
		if !c.ActivationDeferred {
			c.Restarts = Digest(c.Difference.From) != c.Launch.Digest
		}
	}

	return nil
}

// awaitStartup gives an agent that has just started time to run the last good revision and to
// reach its cluster, so that a change is compared with a node that runs.
func (c *change) awaitStartup(ctx context.Context, good *store.Revision) {
	const timeout = 10 * time.Second

	started := func(s nodestate.Snapshot) bool {
		nodeKnown := good.Config.Node.SkipRegistration || s.Node.Nodename != "" && (!s.Node.Stale || s.Node.StaleReason != "")

		return nodeKnown && (s.Runs(good.Number) || s.Service.Failures > 0 || s.Stopped())
	}

	// Measuring the slowdown takes time, so that comes last.
	if age, slowdown := time.Since(c.AgentStarted), clock.SlowdownOf(ctx); !started(nodestate.Read(ctx, c.State)) && !slowdown.Exceeds(age, timeout) {
		nodestate.Until(ctx, c.State, timeout-age/slowdown.Factor(), started)
	}
}

// Facts reads the host's facts for a revision. They are usable even with an error: a plan has
// placeholders for what could not be read.
func (k *Checker) Facts(ctx context.Context, r *store.Revision) (plan.Facts, error) {
	facts, err := host.Facts(ctx, k.Host, r.Config)
	facts.Kubelet = r.Kubelet

	return facts, err
}

// Plan plans a revision on the host's current facts.
func (k *Checker) Plan(ctx context.Context, r *store.Revision) (plan.Plan, error) {
	facts, err := k.Facts(ctx, r)

	return plan.Make(r.Config, facts), err
}

// Side returns a revision with the spec that the controllers have made from it, or else a planned one.
func (k *Checker) Side(ctx context.Context, r *store.Revision) plan.Side {
	if spec, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, k.State, k8s.KubeletSpecID); err == nil && engine.RevisionOf(spec) == r.Number {
		return plan.Side{Config: r.Config, Spec: *spec.TypedSpec()}
	}

	planned, _ := k.Plan(ctx, r)

	return plan.Side{Config: r.Config, Spec: planned.Spec}
}

// activeHasSpec reports whether the active revision has a spec, or is about to get one.
func (k *Checker) activeHasSpec(ctx context.Context) bool {
	active := k.Store.Active()
	if _, err := safe.StateGetByID[*k8s.KubeletSpec](ctx, k.State, k8s.KubeletSpecID); err == nil || !active.Exists() {
		return active.Exists()
	}

	planned, err := k.Plan(ctx, active)

	return err == nil && len(planned.Unmet) == 0
}

// Digest returns the launch digest, or "" for a spec that no kubelet could run with.
func Digest(side plan.Side) string {
	if l, err := launch.New(side.Spec, plan.KubeletSecrets(side.Config), nil); err == nil {
		return l.Digest
	}

	return ""
}
