package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"

	"github.com/keelson-project/keelson/internal/workflow/apply/probation"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// identity is what the node would not find its way back to by itself, as both choices are sticky.
func (l *Loop) identity(ctx context.Context) *config.Identity {
	hostname, _ := l.Host.Hostname()
	before := &config.Identity{Hostname: hostname.JoinedAs}

	if chosen, err := safe.StateGetByID[*k8s.NodeIP](ctx, l.State, k8s.NodeIPID); err == nil {
		before.Addresses = chosen.TypedSpec().Addresses
	}

	return before
}

// goBack runs the good revision again, unchecked, and returns the whole story.
func (l *Loop) goBack(ctx context.Context, failed revision, reason string) string {
	// healthz answers for a moment before a kubelet dies of its settings.
	const steady = time.Second

	failed.Stage, failed.Reason, failed.ConfirmBy, failed.Unwritten = rolledBack, l.Redact(reason), time.Time{}, nil
	good, began := l.good.Load(), time.Now()
	story := failed.story()

	l.turnBack(ctx, failed)
	l.publish(ctx, reconcile.Waiting("revision %d to run again; %s", good.Number, story))

	if err := l.watch(ctx, probation.Trial{Revision: good.Number, Began: began, Length: steady}, func(string) {}); err == nil {
		l.forgetIdentity(failed)
	} else if ctx.Err() == nil {
		story += fmt.Sprintf("\nRevision %d does not work either, and the agent keeps trying it: %v", good.Number, err)
	}

	l.endTrial()
	l.report(ctx)

	return story
}

// turnBack goes on if the failure cannot be stored. The record of a probation reads as a failure
// too; that of a try would bring it back, so it is removed.
func (l *Loop) turnBack(ctx context.Context, failed revision) {
	err := l.record(failed)
	if l.logged("record the rollback", err); err != nil && l.active.Load().orZero().Stage == unconfirmed {
		l.logged("remove the record of the try", l.store.remove(failed.Number))
	}

	l.remember(failed)
	l.put(ctx, failed.resource(config.RevisionRolledBack, ""))
	l.logged("activate the last good revision", l.activate(ctx, l.good.Load(), *failed.Before))
}

// forgetIdentity ends a rollback: from now on the node's own memory of its identity is right again.
func (l *Loop) forgetIdentity(failed revision) {
	failed.Before = nil
	l.logged("record the end of the rollback", l.record(failed))
}

func (r *revision) story() string {
	return fmt.Sprintf("revision %d was rolled back: %s", r.Number, r.Reason)
}

// lastRollback tells of the newest revision, if that one failed.
func (l *Loop) lastRollback() string {
	if n := len(l.history); n > 0 && l.history[n-1].Stage == rolledBack {
		return l.history[n-1].story()
	}

	return ""
}

// failedBefore finds the last trial of the same edits since some revision, if it failed.
// One that was cut short gets a
// second chance, but no third: the change itself may be what brings the host down.
func (l *Loop) failedBefore(r revision, since uint64) *revision {
	var cutShort *revision

	for _, earlier := range slices.Backward(l.history) {
		switch {
		case earlier.Checksum != r.Checksum || earlier.Number <= since:
		case earlier.Stage != rolledBack:
			return nil
		case cutShort != nil:
			return cutShort
		case earlier.CutShort:
			cutShort = &earlier
		default:
			return &earlier
		}
	}

	return nil
}
