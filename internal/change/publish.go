package change

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/durable"
	"github.com/keelson-project/keelson/internal/reconcile"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// restore publishes the history, and activates the newest revision that can be read.
func (l *Loop) restore(ctx context.Context) error {
	numbers, err := l.store.numbers()
	if err != nil {
		return fmt.Errorf("list the revisions: %w", err)
	}

	for _, number := range slices.Backward(numbers) {
		l.lastNumber = max(l.lastNumber, number)

		r, err := l.store.read(number)
		if err == nil && l.active.Load() == nil {
			err = l.resume(ctx, r)
		} else if err == nil {
			l.put(ctx, r.resource(config.RevisionSuperseded, ""))
		}

		if err != nil {
			l.damage = append(l.damage, fmt.Sprintf("revision %d is skipped: %v", number, err))
		}

		l.kept = slices.Insert(l.kept, 0, revision{Number: number, Kubelet: r.Kubelet})
	}

	return nil
}

func (l *Loop) resume(ctx context.Context, r revision) error {
	loaded, problems := machineconfig.Load(r.Layers[0], r.Layers[1:]...)
	if err := problems.Err(); err != nil {
		return err
	}

	// What runs is a newer revision than this, and most likely the directory still holds it.
	if len(l.damage) > 0 {
		l.active.Store(&r)
		l.heldBack = loaded

		return nil
	}

	return l.makeActive(ctx, r, loaded)
}

// release activates the revision that was held back, if the directory has not given a better one.
func (l *Loop) release(ctx context.Context) {
	if l.heldBack != nil {
		if err := l.makeActive(ctx, *l.active.Load(), l.heldBack); err != nil {
			l.Logger.Error("activate the last revision that can be read", zap.Error(err))
		}
	}
}

// activate hands a revision to the controllers. Its number is then spent, whatever becomes of it:
// two configs under one number could be joined into a spec that is half of each.
func (l *Loop) activate(ctx context.Context, r revision, loaded *machineconfig.Config) error {
	text, err := loaded.YAML()
	if err != nil {
		return err
	}

	active := config.NewMachineConfig(config.MachineConfigSpec{YAML: string(text), Kubelet: r.Kubelet})
	reconcile.Stamp(active, r.Number)
	l.lastNumber = max(l.lastNumber, r.Number)
	l.put(ctx, active)

	return nil
}

func (l *Loop) makeActive(ctx context.Context, r revision, loaded *machineconfig.Config) error {
	if err := l.activate(ctx, r, loaded); err != nil {
		return err
	}

	l.heldBack = nil

	if before := l.active.Swap(&r); before != nil && before.Number != r.Number {
		l.put(ctx, before.resource(config.RevisionSuperseded, ""))
	}

	l.put(ctx, r.resource(config.RevisionActive, ""))
	l.Logger.Info(fmt.Sprintf("revision %d is active", r.Number), zap.String("cause", r.Cause))

	return nil
}

// commit activates a revision that has been stored, and drops the oldest beyond the limit.
func (l *Loop) commit(ctx context.Context, r revision, loaded *machineconfig.Config) error {
	if err := l.makeActive(ctx, r, loaded); err != nil {
		return err
	}

	for l.kept = append(l.kept, revision{Number: r.Number, Kubelet: r.Kubelet}); len(l.kept) > keptRevisions; l.kept = l.kept[1:] {
		l.destroy(ctx, l.kept[0].resource("", ""))
		l.tidied(durable.Remove(l.store.file(l.kept[0].Number)))
	}

	pins := make([]config.Pin, len(l.kept))
	for i, kept := range l.kept {
		pins[i] = kept.Kubelet
	}

	l.tidied(l.Kubelets.Prune(ctx, pins))

	return nil
}

// tidied logs a failure to clean up, which the next change tries again.
func (l *Loop) tidied(err error) {
	if err != nil {
		l.Logger.Warn("remove what old revisions used", zap.Error(err))
	}
}

// withdraw removes the Revision of a change that did not become one.
func (c *change) withdraw(ctx context.Context) {
	if active := c.active.Load(); active == nil || active.Number != c.revision.Number {
		c.destroy(ctx, c.revision.resource("", ""))
	}
}

// report publishes the loop's status.
func (c *change) report(ctx context.Context, err error) {
	status := reconcile.StatusOf(err)
	status.Warnings = slices.Concat(c.damage, c.warnings)

	if active := c.active.Load(); active != nil {
		status.Revision = active.Number
	}

	reconcile.Log(c.Logger, c.status, status)
	c.status = status
	c.put(ctx, runtime.NewControllerStatus(Name, status))
}

// put and destroy only log: the state is in memory and nobody else writes these resources,
// so a failure would be a bug, and no reason to leave a change half made.
func (l *Loop) put(ctx context.Context, wanted resource.Resource) {
	err := l.State.Modify(ctx, wanted.DeepCopy(), func(current resource.Resource) error {
		reflect.ValueOf(current.Spec()).Elem().Set(reflect.ValueOf(wanted.Spec()).Elem())
		reconcile.Stamp(current, reconcile.RevisionOf(wanted))

		return nil
	}, state.WithUpdateOwner(Name))
	if err != nil {
		l.Logger.Error("publish "+resource.String(wanted), zap.Error(err))
	}
}

func (l *Loop) destroy(ctx context.Context, r resource.Resource) {
	if err := l.State.Destroy(ctx, r.Metadata(), state.WithDestroyOwner(Name)); err != nil && !state.IsNotFoundError(err) {
		l.Logger.Error("withdraw "+resource.String(r), zap.Error(err))
	}
}
