package apply

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson-project/keelson/internal/workflow/apply/preflight"
	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
)

// change is one request in progress.
type change struct {
	Request
	candidate

	// basedOn is the last good revision at the time when the request was made.
	basedOn *store.Revision
	checked preflight.Result
	trial   probation.Trial

	// events always has room for the outcome. It is nil once the outcome has been sent.
	events chan Event

	// backoff is zero unless the change has been postponed.
	backoff time.Duration
	retryAt time.Time
}

func newChange(r Request, revisions *store.Store) *change {
	c := &change{Request: r, events: make(chan Event, 64), basedOn: revisions.Good()}

	// A rollback requested during a probation undoes that revision only, even if it fails by itself first.
	if active := revisions.Active(); r.Cause == Rollback && r.Target == 0 && active.Number != c.basedOn.Number {
		c.Target, c.basedOn = c.basedOn.Number, active
	}

	return c
}

func (c *change) isPostponed() bool { return c.backoff > 0 }

// fromDirectory reports whether the config directory holds the change, so that its errors belong in the status.
func (c *change) fromDirectory() bool { return c.readsDirectory() || c.isPostponed() }

// progress drops the event if the reader is too slow.
func (c *change) progress(step, message string) {
	if len(c.events) < cap(c.events)-1 {
		c.events <- Event{Step: step, Message: message}
	}
}

// respond sends the last event, unless one has been sent.
func (c *change) respond(event Event, active *store.Revision) {
	if c.events == nil {
		return
	}

	event.Warnings, event.Plan = slices.Concat(c.checked.Warnings, c.notes, c.checked.Notes), c.checked.Difference
	event.Revision, event.ConfirmBy = active.Number, active.ConfirmBy

	c.events <- event
	close(c.events)
	c.events = nil
}

// finishWrites writes the files of a change that has been recorded. If that fails, the next change does it.
func (c *change) finishWrites(revisions *store.Store) {
	if err := revisions.FinishWrites(); err != nil {
		c.notes = append(c.notes, fmt.Sprintf("the change has not been written to %s yet: %v", revisions.Dir.Path, err))
	}
}
