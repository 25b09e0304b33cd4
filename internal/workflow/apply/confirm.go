package apply

import (
	"context"
	"fmt"

	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
)

const notConfirmed = "it was not confirmed in time"

func (l *Loop) awaitConfirmation(ctx context.Context, r *revision) {
	l.Supervisor.Reserve(r.awaitsOperator())
	l.active.Store(r)
	l.put(ctx, r.resource(config.RevisionUnconfirmed, ""))
}

func (r *revision) awaitsOperator() string {
	return fmt.Sprintf("revision %d is being tried; `keelson confirm` keeps it, and `keelson rollback` goes back", r.Number)
}

// decideTry serves a request while a revision waits to be confirmed. Nothing can build on that one.
func (c *change) decideTry(ctx context.Context, tried revision) {
	event := Event{Outcome: Refused, Message: tried.awaitsOperator(), Busy: true}

	switch plain := !c.DryRun && !c.Stage && c.TryFor == 0; {
	case c.IfRevision != nil && *c.IfRevision != tried.Number:
		event.Message = outdated(*c.IfRevision, tried.Number).Error()
	case c.Cause == Confirm && !nodestate.Read(ctx, c.State).Service.Healthy:
		event.Message = "its kubelet is not healthy; see `keelson status`, and confirm once it is, or run `keelson rollback`"
	case c.Cause == Confirm:
		if err := c.keep(ctx, tried, kept); err != nil {
			event.Message = err.Error()
		} else {
			event = Event{Outcome: Applied}

			c.endTrial()
			c.conclude(event)
		}
	case c.Cause == Rollback && plain && (c.Target == 0 || c.Target == tried.Base):
		c.progress("rollback", fmt.Sprintf("going back to revision %d", tried.Base))
		c.conclude(Event{Outcome: RolledBack, Message: c.goBack(ctx, tried, "it was called off"+prefixed(" by ", c.Author))})

		event = Event{Outcome: Applied}
	case c.Cause == Reload:
		c.Logger.Warn("the config directory is not read: " + event.Message)
	}

	c.report(ctx)
	c.answer(event)
}
