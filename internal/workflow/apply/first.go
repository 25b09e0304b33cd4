package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/config"
)

// begin makes a change on a node that has nothing to go back to. Whatever comes of it, it stays.
func (c *change) begin(ctx context.Context) (Outcome, error) {
	defer c.endTrial()

	// With no pod at risk there may well be no Node to drain.
	if c.harmful {
		if err := c.drain(ctx); err != nil {
			return Refused, err
		}
	}

	if err := c.keep(ctx, c.revision, unproven); err != nil {
		return Refused, obstacle{err}
	}

	if c.events == nil || c.unattended() {
		return Applied, nil
	}

	c.dropPending(ctx)
	c.verdict = nil
	c.report(ctx)
	c.progress("try", fmt.Sprintf("revision %d is active", c.revision.Number))

	return c.awaitProof(ctx, Applied)
}

func (c *change) awaitProof(ctx context.Context, success Outcome) (Outcome, error) {
	if err := c.prove(ctx, !c.Uninterruptible, func(text string) { c.progress("probation", text) }); errors.Is(err, context.Canceled) {
		return Pending, errors.New("another request came before its probation was over")
	} else if err != nil {
		return Pending, err
	}

	return success, nil
}

// hasFallback reports whether the good revision has ever worked.
func (l *Loop) hasFallback(ctx context.Context) bool {
	good := l.good.Load()
	if good != nil && good.Stage == unproven {
		s := nodestate.Read(ctx, l.State)
		if s.Service.Healthy && s.Service.Failures == 0 && (s.Connected() || good.config.Node.SkipRegistration) {
			l.promote(ctx)
		}
	}

	return good != nil && l.good.Load().Stage == kept
}

// prove watches a revision that has no fallback, and notes if it works.
func (l *Loop) prove(ctx context.Context, interruptible bool, progress func(string)) (err error) {
	good := l.good.Load()
	trial := probation.Trial{Revision: good.Number, Began: time.Now(), Length: good.config.Host.Probation, Reports: !good.config.Node.SkipRegistration}

	if interruptible {
		l.interruptible(ctx, func(ctx context.Context) { err = l.watch(ctx, trial, progress) })
	} else {
		err = l.watch(ctx, trial, progress)
	}

	if err == nil {
		l.promote(ctx)
	}

	return err
}

// promote holds in memory even if it cannot be stored: the next start would only watch again.
func (l *Loop) promote(ctx context.Context) {
	proven := *l.good.Load()
	proven.Stage = kept

	l.logged("record that the revision works", l.record(proven))
	l.good.Store(&proven)
	l.active.Store(&proven)
	l.put(ctx, proven.resource(config.RevisionActive, ""))
}
