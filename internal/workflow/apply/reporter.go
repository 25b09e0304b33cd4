package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/xslices"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// reporter writes the loop's resources, log lines, metrics, Kubernetes Events and timeline.
type reporter struct {
	*Deps

	store *store.Store
	// lastErr is why the config directory could not be applied. It stays until the directory is what runs.
	lastErr error
	// editFailed is set once the directory has been seen to differ from what runs, since lastErr was set.
	editFailed bool
	// warnings are about the config that was last applied or read.
	warnings  []string
	published runtime.ControllerStatusSpec
}

// status publishes the loop's status between changes.
func (r *reporter) status(ctx context.Context) {
	if active := r.store.Active(); active.Phase == store.Unconfirmed {
		r.publish(ctx, reason.With(reason.AwaitingConfirm,
			reconcile.Waiting("`keelson confirm`; without it, revision %d is rolled back at %s", active.Number, active.ConfirmBy.Format(time.DateTime+" MST"))))
	} else {
		r.publish(ctx, r.lastErr)
	}
}

// publish publishes err as the loop's status.
func (r *reporter) publish(ctx context.Context, err error) {
	status := engine.StatusOf(err)
	status.Revision = r.store.Active().Number

	for _, old := range r.store.History {
		if old.Phase == store.Damaged {
			status.Warnings = append(status.Warnings, fmt.Sprintf("revision %d is skipped: %s", old.Number, old.Reason))
		}
	}

	if failure := r.store.History.LastFailure(); failure != nil && !errors.Is(err, failure) {
		status.Warnings = append(status.Warnings, failure.Error())
	}

	if good := r.store.Good(); good.Provisional != nil {
		status.Warnings = append(status.Warnings, provisionalWarning(good))
	}

	status.Warnings = append(status.Warnings, r.warnings...)

	engine.Log(r.Logger, r.published, status)
	r.published = status
	r.put(ctx, runtime.NewControllerStatus(Name, status))
}

// updateLastResult updates the error and the warnings that the status shows after a change.
func (r *reporter) updateLastResult(c *change, outcome Outcome, err error) {
	if accepted := err == nil && outcome != Planned || outcome == Pending; !accepted && (c.DryRun || !c.fromDirectory()) {
		return
	}

	r.warnings, r.editFailed = c.checked.Warnings, r.editFailed && !c.fromDirectory()

	switch {
	case !c.fromDirectory():
		if filesDrift(r.store) == "" {
			r.lastErr = nil
		}
	case outcome == Pending:
		r.lastErr = nil // the supervisor's status says why the kubelet does not work
	case outcome == RolledBack:
		r.lastErr = reconcile.Invalid(err)
	default:
		r.lastErr = err
	}
}

// result reports how a change ended, and returns the message for its client.
func (r *reporter) result(c *change, outcome Outcome, err error) string {
	message := engine.StatusOf(err).Message

	// A start with no config yet is not a change.
	if c.DryRun || c.unattended() && engine.Awaited(err) != nil {
		return message
	}

	// Errors in the config directory have been logged with the status.
	if outcome == Refused && !c.fromDirectory() {
		r.Logger.Warn("a change was refused: " + message)
	}

	// A first config stays active when its probation is interrupted.
	if !errors.Is(err, errInterrupted) {
		r.recordRequest(c, outcome, message)
	} else if c.revision.Number == r.store.Good().Number {
		r.recordKept(r.store.Good())
	}

	r.outcome(outcome, message)

	return message
}

// outcome counts an outcome, and creates its Kubernetes Event.
func (r *reporter) outcome(outcome Outcome, message string) {
	if r.Observe != nil {
		r.Observe(string(outcome))
	}

	active := r.store.Active()

	switch outcome {
	case Applied:
		r.Cluster.Announce(false, "ConfigApplied", describe(active)+" is active")
		r.recordKept(active)
	case Unconfirmed:
		r.announce(eventlog.Normal, eventlog.ConfigUnconfirmed, active, describe(active)+" is waiting for confirmation until "+active.ConfirmBy.UTC().Format(time.RFC3339))
	case Staged:
		r.Cluster.Announce(false, "ConfigStaged", "a change is staged for the next apply or boot")
	case Refused:
		r.Cluster.Announce(true, "ConfigRefused", message)
	case RolledBack:
		r.Logger.Warn(message)
		r.Cluster.Announce(true, "ConfigRolledBack", message)
	default:
	}
}

func (r *reporter) pinning(ctx context.Context, c *change, text string) {
	if c.progress("pin", text); c.Cause == Rollout && c.DryRun {
		return
	}

	r.revision(ctx, &c.revision, config.RevisionPreparing, text)

	// During a retry, the status keeps showing why the last attempt failed.
	if !c.isPostponed() && !c.DryRun {
		r.publish(ctx, reconcile.Waiting("the kubelet of revision %d: %s", c.revision.Number, text))
	}
}

func (r *reporter) probation(ctx context.Context, c *change, wait error) {
	c.progress("probation", wait.Error())
	r.revision(ctx, &c.revision, config.RevisionProbation, wait.Error())
	r.publish(ctx, reconcile.Waiting("revision %d to pass its probation; it is %w", c.revision.Number, wait))
}

func (r *reporter) activated(ctx context.Context, rev *store.Revision) {
	state, format := config.RevisionActive, "revision %d is active"
	if rev.Phase == store.OnProbation {
		state, format = config.RevisionProbation, "revision %d is on probation"

		r.record(eventlog.Normal, eventlog.ConfigOnProbation, rev, describe(rev)+" is on probation")
	}

	fields := []zap.Field{zap.String("cause", rev.Cause)}
	if rev.Author != "" {
		fields = append(fields, zap.String("author", rev.Author))
	}

	r.revision(ctx, rev, state, "")
	r.Logger.Info(fmt.Sprintf(format, rev.Number), fields...)
}

// revision publishes a Revision resource.
func (r *reporter) revision(ctx context.Context, rev *store.Revision, state config.RevisionState, progress string) {
	if state == config.RevisionActive && rev.Phase == store.Unverified {
		progress = "it has not passed probation yet"
	} else if state == config.RevisionActive && rev.Provisional != nil {
		progress = "it is provisional until the API server is back"
	}

	r.put(ctx, config.NewRevision(config.RevisionSpec{
		Number: rev.Number, Time: rev.Time, Cause: rev.Cause, Author: rev.Author, State: state, Progress: progress, Reason: rev.Reason,
		Files:   xslices.Map(rev.AllLayers(), func(l machineconfig.Layer) string { return l.Name }),
		Kubelet: rev.Kubelet, Base: rev.Base, Changed: rev.Changed, ConfirmBy: rev.ConfirmBy,
	}))
}

// withdraw deletes a Revision resource, unless that revision is in the history.
func (r *reporter) withdraw(ctx context.Context, number uint64) {
	if !slices.ContainsFunc(r.store.History, func(old store.Revision) bool { return old.Number == number }) {
		r.destroy(ctx, config.NewRevision(config.RevisionSpec{Number: number}))
	}
}

// put and destroy fail only on a bug: the state is in memory, and nothing else writes these resources.
func (r *reporter) put(ctx context.Context, wanted resource.Resource) {
	r.logError("publish "+resource.String(wanted), r.State.Modify(ctx, wanted.DeepCopy(), func(current resource.Resource) error {
		reflect.ValueOf(current.Spec()).Elem().Set(reflect.ValueOf(wanted.Spec()).Elem())
		engine.Stamp(current, engine.RevisionOf(wanted))

		return nil
	}, state.WithUpdateOwner(Name)))
}

func (r *reporter) destroy(ctx context.Context, old resource.Resource) {
	if err := r.State.Destroy(ctx, old.Metadata(), state.WithDestroyOwner(Name)); !state.IsNotFoundError(err) {
		r.logError("delete "+resource.String(old), err)
	}
}

// logError is for errors that must not leave a change half done.
func (r *reporter) logError(action string, err error) {
	if err != nil {
		r.Logger.Warn("could not "+action, zap.Error(err))
	}
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}

	return prefix + text
}
