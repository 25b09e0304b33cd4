package apply

import (
	"context"
	"fmt"

	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
)

const notConfirmed = "it was not confirmed in time"

func confirmHint(number uint64) string {
	return fmt.Sprintf("revision %d is waiting for confirmation; run `keelson confirm` to keep it, or `keelson rollback` to undo it", number)
}

// confirmOrCancel serves a request in the state AwaitingConfirm. It refuses all other changes,
// because none can be based on a revision that may still be rolled back.
func (r *changeRunner) confirmOrCancel(ctx context.Context, c *change) {
	tried := *r.store.Active()
	event := Event{Outcome: Refused, Message: confirmHint(tried.Number), Busy: true}

	switch {
	case c.IfRevision != nil && *c.IfRevision != tried.Number:
		event.Message = outdated(*c.IfRevision, tried.Number).Error()
	case c.Cause == Confirm && !nodestate.Read(ctx, r.State).Service.Healthy:
		event.Message = "the kubelet is not healthy; check `keelson status` and confirm when it is, or run `keelson rollback`"
	case c.Cause == Confirm:
		if err := r.activator.commit(ctx, c, tried, store.Kept); err != nil {
			event.Message = err.Error()
		} else {
			event = Event{Outcome: Applied}

			r.activator.unlock()
			r.report.outcome(Applied, "")
		}
	case c.Cause == Rollback && c.immediate() && (c.Target == 0 || c.Target == tried.Base):
		r.inProgress = c
		c.progress("rollback", fmt.Sprintf("rolling back to revision %d", tried.Base))
		r.activator.startRollback(ctx, tried, "it was cancelled"+prefixed(" by ", c.Author), rollbackStarted)

		return
	case c.Cause == Reload:
		r.Logger.Warn("skipped a reload of the config directory: " + event.Message)
	}

	r.report.status(ctx)
	c.respond(event, r.store.Active())
}
