package apply

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// report publishes the loop's status between changes.
func (l *Loop) report(ctx context.Context) {
	if active := l.active.Load(); active != nil && active.Stage == unconfirmed {
		l.publish(ctx, reason.With(reason.AwaitingConfirm, reconcile.Waiting("`keelson confirm`, or revision %d goes back at %s", active.Number, active.ConfirmBy.Format(time.DateTime+" MST"))))
	} else {
		l.publish(ctx, l.verdict)
	}
}

func (l *Loop) publish(ctx context.Context, err error) {
	status := engine.StatusOf(err)
	status.Revision = l.active.Load().number()

	for _, r := range l.history {
		if r.Stage == damaged {
			status.Warnings = append(status.Warnings, fmt.Sprintf("revision %d is skipped: %s", r.Number, r.Reason))
		}
	}

	if story := l.lastRollback(); story != "" && !strings.Contains(status.Message, l.history[len(l.history)-1].Reason) {
		status.Warnings = append(status.Warnings, story)
	}

	status.Warnings = append(status.Warnings, l.cautions...)

	engine.Log(l.Logger, l.status, status)
	l.status = status
	l.put(ctx, runtime.NewControllerStatus(Name, status))
}

// conclude tells the log, the metrics and the cluster of an outcome.
func (l *Loop) conclude(e Event) {
	if l.Observe != nil {
		l.Observe(string(e.Outcome))
	}

	switch active := l.active.Load(); e.Outcome {
	case Applied:
		l.Cluster.Announce(false, "ConfigApplied", active.origin()+" is active")
	case Unconfirmed:
		l.Cluster.Announce(false, "ConfigUnconfirmed", active.origin()+" is being tried until "+active.ConfirmBy.UTC().Format(time.RFC3339))
	case Staged:
		l.Cluster.Announce(false, "ConfigStaged", "a change waits for the next apply or boot")
	case Refused:
		l.Cluster.Announce(true, "ConfigRefused", e.Message)
	case RolledBack:
		l.Logger.Warn(e.Message)
		l.Cluster.Announce(true, "ConfigRolledBack", e.Message)
	default:
	}
}

// logged is for a failure that is no reason to leave a change half made.
func (l *Loop) logged(action string, err error) {
	if err != nil {
		l.Logger.Warn("could not "+action, zap.Error(err))
	}
}

// put cannot fail but for a bug: the state is in memory, and nobody else writes these resources.
func (l *Loop) put(ctx context.Context, wanted resource.Resource) {
	l.logged("publish "+resource.String(wanted), l.State.Modify(ctx, wanted.DeepCopy(), func(current resource.Resource) error {
		reflect.ValueOf(current.Spec()).Elem().Set(reflect.ValueOf(wanted.Spec()).Elem())
		engine.Stamp(current, engine.RevisionOf(wanted))

		return nil
	}, state.WithUpdateOwner(Name)))
}

// withdraw removes the Revision of a change that did not become one.
func (l *Loop) withdraw(ctx context.Context, number uint64) {
	if !slices.ContainsFunc(l.history, func(r revision) bool { return r.Number == number }) {
		l.destroy(ctx, number)
	}
}

func (l *Loop) destroy(ctx context.Context, number uint64) {
	if err := l.State.Destroy(ctx, config.NewRevision(config.RevisionSpec{Number: number}).Metadata(), state.WithDestroyOwner(Name)); !state.IsNotFoundError(err) {
		l.logged(fmt.Sprint("withdraw revision ", number), err)
	}
}
