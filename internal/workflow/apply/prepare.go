package apply

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// findings is what preparing a change has found out.
type findings struct {
	// warnings are about the config, and stand for as long as it does. notes are about this change alone.
	warnings, notes []string
	difference      *Difference
	launch          *launch.Launch
	restarts        bool
	// objections are the kubelet's own, to the spec that it has vetted.
	vetted     k8s.KubeletSpecSpec
	objections kubelet.Findings
	// harmful is set if the change goes ahead in spite of harm to pods.
	harmful bool
}

func (f *findings) note(text string) { f.notes = append(f.notes, text) }

// prepare does all that comes before the first write, while the old kubelet runs on.
// It returns InProgress if the change is to be carried out.
func (c *change) prepare(ctx context.Context) (Outcome, error) {
	if err := c.unpaused(); err != nil {
		return Refused, obstacle{err}
	}

	if err := c.guard(ctx, &c.revision, c.Request); err != nil && len(c.revision.Changed) > 0 {
		return Refused, err
	}

	good, pinErr := c.good.Load(), c.pin(ctx)
	unchanged := pinErr == nil && good != nil && c.revision.Kubelet == good.Kubelet && len(c.revision.Changed) == 0

	switch objection := c.check(ctx, pinErr == nil && !unchanged); {
	case unchanged:
		return c.reaffirm(ctx)
	case objection != nil:
		return Refused, objection
	case pinErr != nil && good == nil && c.mayWait():
		// A first config shows what it comes to while it waits for its kubelet.
		return Refused, obstacle{cmp.Or(c.handOver(ctx, &c.revision, config.Identity{}), pinErr)}
	case pinErr != nil:
		return Refused, obstacle{pinErr}
	default:
		return InProgress, nil
	}
}

func (l *Loop) unpaused() error {
	if l.Supervisor.Paused() {
		return busy{reason.With(reason.Paused, reconcile.Waiting("`keelson resume`, to go on with the change"))}
	}

	return nil
}

// pin sets the revision's kubelet. Nothing is fetched for a config that is known to be wrong.
func (c *change) pin(ctx context.Context) (err error) {
	current := c.preferred

	if c.problems.Err() != nil {
		if plan.RunsImage(c.revision.config) == (current.Image != "") {
			c.revision.Kubelet = current // its version is the best guess for the rules
		}

		return nil
	}

	// A kubelet that was staged is the operator's choice, whatever has been installed.
	chosen := !c.Stage && current != c.good.Load().pin()

	if c.Cause == Apply && !chosen && current.Source != "" && c.Kubelets.Superseded(ctx, current) {
		current = config.Pin{}
	}

	pin := func(ctx context.Context) {
		c.revision.Kubelet, err = c.Kubelets.Pin(ctx, c.revision.config, current, func(text string) {
			c.progress("pin", text)
			c.put(ctx, c.revision.resource(config.RevisionPreparing, text))

			// On a second try, the status goes on saying why the first one failed.
			if c.pending != c && !c.DryRun {
				c.publish(ctx, reconcile.Waiting("the kubelet of revision %d: %s", c.revision.Number, text))
			}
		})
	}

	if c.unattended() || c.pending == c {
		c.interruptible(ctx, pin)
	} else {
		pin(ctx)
	}

	if err != nil && c.next != nil {
		return reason.With(reason.AwaitingRollout, reconcile.Waiting("its turn to fetch the kubelet"))
	}

	return err
}

// check returns what speaks against the change. It asks the host and the kubelet only if that is pinned.
func (c *change) check(ctx context.Context, pinned bool) error {
	planned, err := c.planOn(ctx, &c.revision)
	if err != nil {
		return obstacle{err}
	}

	problems := slices.Concat(c.problems, planned.Problems)

	// A node that works may not be made to wait for a name or an address.
	if len(planned.Unmet) > 0 && c.hasSpec(ctx) {
		problems = append(problems, planned.Unmet...)
	}

	if err := c.judge(problems); err != nil && !pinned && c.problems.Err() == nil && c.revision.Kubelet.Source == "" {
		return obstacle{err} // with no kubelet, the rules were those of a guessed version
	} else if err != nil || !pinned {
		return err
	}

	// A node that has never run a kubelet loses nothing by taking a config that has to wait. Any other
	// keeps its revision until the host can be asked, as it cannot early in a boot.
	last, err := c.settle(ctx)
	if err != nil {
		return obstacle{err}
	}

	switch awaits := planned.Spec.Awaits; {
	case last != nil && len(planned.Unmet) > 0:
		return obstacle{c.judge(append(problems, planned.Unmet...))}
	case last != nil && len(awaits) > 0: // with the kubelet pinned, only containerd can be missing
		return obstacle{reason.With(reason.RuntimeUnavailable, reconcile.Waiting("%s, to check the change with", awaits[0]))}
	default:
		return c.checkOnHost(ctx, planned, problems, last)
	}
}

func (c *change) checkOnHost(ctx context.Context, planned plan.Plan, problems machineconfig.Problems, last *launch.Launch) (err error) {
	if c.launch, err = launch.New(planned.Spec, plan.KubeletSecrets(c.revision.config), nil); err != nil {
		return reconcile.Invalid(err)
	}

	before := c.compare(ctx, planned, last)
	object := func(found kubelet.Findings) error {
		problems = plan.With(problems, c.revision.config, found)

		return c.judge(problems)
	}

	c.progress("check", "holding the change against the host and its pods")

	if last != nil {
		if err := c.Supervisor.Admit(ctx, c.launch); err != nil {
			return reconcile.Invalid(fmt.Errorf("the kubelet could not start: it needs %w", err))
		} else if err := c.checkCluster(ctx, last, object); err != nil {
			return err
		}
	}

	if !reflect.DeepEqual(before.Spec, planned.Spec) {
		if err := c.checkKubelet(ctx, planned, last, object); err != nil {
			return err
		}
	}

	return c.checkPods(ctx, last, object)
}

// compare works out what the change does, and returns what it starts from.
func (c *change) compare(ctx context.Context, planned plan.Plan, last *launch.Launch) (before plan.Side) {
	var running string
	if last != nil {
		running = last.Digest
	}

	if good := c.good.Load(); good != nil {
		before = c.sideOf(ctx, good)
		c.difference = &Difference{From: before, To: plan.Side{Config: c.revision.config, Spec: planned.Spec}, Files: c.revision.Changed}

		// A restart that is due anyway is not this change's to answer for.
		if !c.heldBack {
			running = digestOf(before)
		}
	}

	c.restarts = running != c.launch.Digest

	return before
}

// digestOf is empty for a spec that no kubelet could be run with.
func digestOf(side plan.Side) string {
	if l, err := launch.New(side.Spec, plan.KubeletSecrets(side.Config), nil); err == nil {
		return l.Digest
	}

	return ""
}

// checkCluster dials an endpoint that is new, or has to be trusted or joined anew.
func (c *change) checkCluster(ctx context.Context, last *launch.Launch, object func(kubelet.Findings) error) error {
	moves := !last.Registers() || last.Secrets.Endpoint != c.launch.Secrets.Endpoint || last.Secrets.CA != c.launch.Secrets.CA
	if !c.launch.Registers() || !moves && last.Nodename() == c.launch.Nodename() {
		return nil
	}

	err := object(c.HostChecker.Reach(ctx, c.launch, c.Supervisor.NeedsToken(c.launch)))
	if err != nil && c.Cause == Start {
		return obstacle{err} // the network may not be up yet
	}

	return err
}

func (c *change) checkKubelet(ctx context.Context, planned plan.Plan, last *launch.Launch, object func(kubelet.Findings) error) error {
	// Addresses come and go, even between the plan and this check.
	found := c.HostChecker.Obstacles(planned.Spec, planned.Inputs.Profile.CgroupDriver)
	passing := slices.ContainsFunc(found, func(f kubelet.Finding) bool { return f.Code == "host-node-ip" })

	if err := object(found); err != nil && (last == nil || passing) {
		return obstacle{err}
	} else if err != nil {
		return err
	}

	// A change that waits for the host is not vetted over and over.
	if !reflect.DeepEqual(c.vetted, planned.Spec) {
		c.progress("check", "having kubelet "+planned.Spec.Version+" check its settings")

		found, err := c.Kubelets.Vet(ctx, planned.Inputs, planned.Spec)
		if err != nil {
			return obstacle{err}
		}

		c.vetted, c.objections = planned.Spec, found
	}

	return object(c.objections)
}

// judge keeps the warnings, and returns the errors.
func (c *change) judge(problems machineconfig.Problems) error {
	problems.Sort(c.revision.all())
	c.warnings = problems.Lines(machineconfig.SeverityWarning)

	if err := problems.Err(); err != nil {
		return reconcile.Invalid(err)
	}

	return nil
}
