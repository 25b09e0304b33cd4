package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/resources/config"
)

// keptRevisions bounds the history, and with it the kubelets that stay pinned.
const keptRevisions = 20

// keep makes a revision the good one. The record is the commit, and the config directory follows.
func (c *change) keep(ctx context.Context, r revision, as stage) error {
	r.Stage, r.Before, r.ConfirmBy = as, nil, time.Time{}
	if err := c.record(r); err != nil {
		return err
	}

	if before := c.good.Swap(&r); before != nil {
		c.put(ctx, before.resource(config.RevisionSuperseded, ""))
	}

	if c.pending != c {
		c.dropPending(ctx)
	}

	c.logged("activate the revision", c.activate(ctx, &r, config.Identity{}))
	c.writeFiles()

	return nil
}

// reaffirm answers a request for what runs already. That is no success if it has never worked.
func (c *change) reaffirm(ctx context.Context) (Outcome, error) {
	if c.DryRun {
		return Unchanged, nil
	} else if err := c.restoreFiles(ctx); err != nil {
		return Refused, err
	}

	if !c.unattended() && !c.heldBack && !c.hasFallback(ctx) {
		return c.awaitProof(ctx, Unchanged)
	}

	return Unchanged, nil
}

// restoreFiles makes the directory hold the good revision again, which withdraws an edit that waits.
func (c *change) restoreFiles(ctx context.Context) error {
	if len(c.writes) == 0 {
		return nil
	}

	good := *c.good.Load()
	good.Unwritten = c.writes

	if err := c.record(good); err != nil {
		return err
	}

	c.good.Store(&good)
	c.dropPending(ctx)
	c.writeFiles()

	return nil
}

// writeFiles finishes the writes that have just been recorded, or says that it has to later.
func (c *change) writeFiles() {
	if err := c.finishWrites(); err != nil {
		c.note(fmt.Sprintf("the change has yet to reach %s: %v", c.ConfigDir, err))
	}
}

// finishWrites brings the config directory in line with what has been recorded.
func (l *Loop) finishWrites() error {
	if good := l.good.Load(); good != nil && len(good.Unwritten) > 0 {
		written := *good
		written.Unwritten = nil

		if err := l.dir.Write(good.Unwritten); err != nil {
			return err
		} else if err := l.record(written); err != nil {
			return err
		}

		l.good.Store(&written)
		l.active.Store(&written)
	}

	if s := l.staged.Load(); s != nil && len(s.Unwritten) > 0 {
		written := *s
		written.Unwritten = nil

		if err := l.dir.Write(s.Unwritten); err != nil {
			return err
		} else if err := l.store.writeStaged(&written); err != nil {
			return err
		}

		l.staged.Store(&written)
	}

	return nil
}

// record stores a revision, or its new stage.
func (l *Loop) record(r revision) error {
	if err := l.store.write(r); err != nil {
		return fmt.Errorf("record the revision: %w", err)
	}

	l.remember(r)

	return nil
}

func (l *Loop) remember(r revision) {
	r.Layers, r.Cluster, r.Unwritten, r.config = nil, nil, nil, nil
	l.lastNumber = max(l.lastNumber, r.Number)

	if i := slices.IndexFunc(l.history, func(known revision) bool { return known.Number >= r.Number }); i < 0 {
		l.history = append(l.history, r)
	} else if l.history[i].Number == r.Number {
		l.history[i] = r
	} else {
		l.history = slices.Insert(l.history, i, r)
	}
}

// activate makes a revision the one that runs.
func (l *Loop) activate(ctx context.Context, r *revision, restored config.Identity) error {
	if before := l.active.Swap(r); before.number() != r.Number || l.heldBack {
		if err := l.handOver(ctx, r, restored); err != nil {
			return err
		}
	}

	if r.Stage == onProbation {
		l.put(ctx, r.resource(config.RevisionProbation, ""))
		l.Logger.Info(fmt.Sprintf("revision %d is on trial", r.Number), r.logFields()...)
	} else {
		l.put(ctx, r.resource(config.RevisionActive, ""))
		l.Logger.Info(fmt.Sprintf("revision %d is active", r.Number), r.logFields()...)
	}

	return nil
}

// handOver gives a revision to the controllers. Its number is then spent, whatever becomes of it:
// two configs under one number could be joined into a spec that is half of each.
func (l *Loop) handOver(ctx context.Context, r *revision, restored config.Identity) error {
	text, err := r.config.YAML()
	if err != nil {
		return err
	}

	active := config.NewMachineConfig(config.MachineConfigSpec{YAML: string(text), Kubelet: r.Kubelet, Restored: restored})
	engine.Stamp(active, r.Number)
	l.lastNumber, l.heldBack, l.returning = max(l.lastNumber, r.Number), false, nil
	l.put(ctx, active)

	return nil
}

// prune drops the oldest revisions beyond the limit, but never the good one, and the kubelets that nothing uses.
func (c *change) prune(ctx context.Context) {
	if c.revision.config == nil || c.good.Load().pin() == c.revision.Kubelet && len(c.history) <= keptRevisions && c.pruned {
		return
	}

	for len(c.history) > keptRevisions {
		i := slices.IndexFunc(c.history, func(r revision) bool { return r.Number != c.good.Load().number() })
		c.destroy(ctx, c.history[i].Number)
		c.logged("remove an old revision", c.store.remove(c.history[i].Number))
		c.history = slices.Delete(c.history, i, i+1)
	}

	pins := xslices.Map(c.history, func(r revision) config.Pin { return r.Kubelet })

	if s := c.staged.Load(); s != nil {
		pins = append(pins, s.Kubelet)
	}

	if c.pending != nil {
		pins = append(pins, c.pending.revision.Kubelet)
	}

	// A kubelet may still run from what a damaged record named.
	if last, err := c.Supervisor.LastLaunch(); err != nil {
		return
	} else if last != nil {
		pins = append(pins, config.Pin{Binary: last.Spec.Binary, Image: last.Spec.PinnedImage})
	}

	err := c.Kubelets.Prune(ctx, pins)
	c.pruned = err == nil
	c.logged("remove the kubelets that no revision uses", err)
}
