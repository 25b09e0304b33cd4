package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// change is a request on its way down the road.
type change struct {
	*Loop
	Request

	// events has room for the outcome at all times. It is nil once that is given.
	events chan Event
	// seen is the good revision when the request was made.
	seen *revision
	// instead, if set, is done in the request's turn, in place of a change.
	instead func(context.Context)

	revision revision
	// writes bring the config directory in line with the revision.
	writes configdir.Edits
	// preferred is the kubelet to keep, if the config still names its source.
	preferred config.Pin
	// problems are those that the files have by themselves.
	problems machineconfig.Problems
	findings
	wasBusy bool
	// takesStaged is set for a start that tries a staged change, and nothing beside it.
	takesStaged bool

	retryAt time.Time
	delay   time.Duration
}

func (l *Loop) newChange(r Request) *change {
	c := &change{Loop: l, Request: r, events: make(chan Event, 64), seen: l.good.Load()}

	// A rollback that is asked for during a trial is meant for that trial, however it ends.
	if active := l.active.Load(); r.Cause == Rollback && r.Target == 0 && active.number() != c.seen.number() {
		c.Target, c.seen = c.seen.number(), active
	}

	return c
}

func (c *change) run(ctx context.Context) {
	if c.instead != nil {
		c.instead(ctx)

		return
	}

	if active := c.active.Load(); active != nil && active.Stage == unconfirmed {
		c.decideTry(ctx, *active)

		return
	}

	if err := c.admit(); err != nil {
		c.Logger.Warn("a change was refused: " + err.Error())
		c.release(ctx, false)
		c.report(ctx)
		c.answer(Event{Outcome: Refused, Message: err.Error(), Busy: true})

		return
	}

	if c.readsDirectory() && !c.DryRun {
		c.dropPending(ctx)
	}

	c.progress("validate", "reading and checking the config")

	if err := c.propose(); err != nil {
		c.end(ctx, Refused, err)
	} else {
		c.attempt(ctx)
	}
}

func (c *change) admit() error {
	switch number := c.active.Load().number(); {
	case c.Cause == Confirm:
		return errors.New("no revision is being tried" + cmp.Or(prefixed(": ", c.lastRollback()), "; `keelson history` lists them"))
	case c.Supervisor.Paused():
		return errors.New("the node is paused; run `keelson resume` first")
	case c.IfRevision != nil && *c.IfRevision != number:
		return outdated(*c.IfRevision, number)
	default:
		return nil
	}
}

// attempt goes down the road once, with the files as they were first read: never a later, half-saved edit.
func (c *change) attempt(ctx context.Context) {
	outcome, err := c.prepare(ctx)
	if outcome == InProgress {
		outcome, err = c.carryOut(ctx)
	}

	_, c.wasBusy = errors.AsType[busy](err)

	switch _, curable := errors.AsType[obstacle](err); {
	case ctx.Err() != nil && err != nil:
		c.answer(Event{Step: "rollback", Message: "the agent is stopping; its next start goes back, unless the change was kept", Busy: true})
	case outcome == Refused && curable && c.mayWait():
		c.postpone(ctx, err)
	case outcome == Refused && curable:
		c.end(ctx, outcome, reconcile.Invalid(errors.New(strings.Replace(err.Error(), "waiting for ", "it needs ", 1))))
	default:
		c.end(ctx, outcome, err)
	}
}

// obstacle is a reason to refuse that could go away with no edit.
type obstacle struct{ error }

func (o obstacle) Unwrap() error { return o.error }

func (c *change) neverRan() bool {
	last, err := c.Supervisor.LastLaunch()

	return last == nil && err == nil
}

func (c *change) mayWait() bool {
	return c.unattended() || c.neverRan() && !c.DryRun && !c.Stage && c.TryFor == 0
}

func (c *change) postpone(ctx context.Context, cause error) {
	// From here on the change is the directory's, so that it outlasts the agent.
	if len(c.writes) > 0 {
		if err := c.stage(""); err != nil {
			c.end(ctx, Refused, err)

			return
		}
	}

	longest := 10 * time.Second
	if engine.StatusOf(cause).State != runtime.ControllerFailed && !plan.RunsImage(c.revision.config) && c.neverRan() {
		longest = 500 * time.Millisecond // looking costs no more than a stat
	}

	if c.pending != c {
		c.dropPending(ctx)
	}

	c.delay = min(max(2*c.delay, 250*time.Millisecond), longest)
	c.pending, c.retryAt, c.writes = c, time.Now().Add(c.delay), nil
	c.verdict, c.cautions = cause, c.warnings

	c.put(ctx, c.revision.resource(config.RevisionPreparing, cause.Error()))
	c.release(ctx, false)
	c.report(ctx)
	c.answer(Event{Outcome: Pending, Message: cause.Error()})
}

func (l *Loop) dropPending(ctx context.Context) {
	if l.pending != nil {
		l.withdraw(ctx, l.pending.revision.Number)
		l.pending, l.verdict = nil, nil
	}
}

// end leaves the node's status and its directories as an outcome has them, and then gives it.
func (c *change) end(ctx context.Context, outcome Outcome, err error) {
	if c.pending == c {
		c.pending = nil
	}

	c.release(ctx, outcome == Unchanged && !c.DryRun)
	c.withdraw(ctx, c.revision.Number)

	took := err == nil && outcome != Planned || outcome == Pending

	if took || c.readsDirectory() && !c.DryRun {
		c.cautions = c.warnings
		c.noteVerdict(outcome, err)
	}

	if !c.DryRun && !c.Stage {
		c.spendStaged(outcome)
	}

	c.prune(ctx)
	c.report(ctx)
	c.tell(outcome, err)
}

func (c *change) tell(outcome Outcome, err error) {
	event, status := Event{Outcome: outcome, Busy: c.wasBusy}, engine.StatusOf(err)
	event.Message = status.Message

	// What is wrong with the directory has been logged with the status.
	if outcome == Refused && !c.DryRun && !c.readsDirectory() {
		c.Logger.Warn("a change was refused: " + event.Message)
	}

	// A start with no config yet is no change.
	if !c.DryRun && (status.State != runtime.ControllerWaiting || !c.unattended()) {
		c.conclude(event)
	}

	c.answer(event)
}

// noteVerdict keeps what is wrong with the directory, until the directory is what runs.
func (c *change) noteVerdict(outcome Outcome, err error) {
	switch {
	case !c.readsDirectory():
		if c.differs() == "" {
			c.verdict = nil
		}
	case outcome == Pending:
		c.verdict = nil // the supervisor says why
	case outcome == RolledBack:
		c.verdict = reconcile.Invalid(err)
	default:
		c.verdict = err
	}
}

// progress drops what a slow listener has no room for.
func (c *change) progress(step, message string) {
	if len(c.events) < cap(c.events)-1 {
		c.events <- Event{Step: step, Message: message}
	}
}

// answer gives the outcome, if none has been given.
func (c *change) answer(event Event) {
	if c.events == nil {
		return
	}

	event.Warnings, event.Plan = slices.Concat(c.warnings, c.notes), c.difference
	if active := c.active.Load(); active != nil {
		event.Revision, event.ConfirmBy = active.Number, active.ConfirmBy
	}

	c.events <- event
	close(c.events)
	c.events = nil
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}

	return prefix + text
}
