//go:build linux && sweep

package sweep_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
)

// worker tries changes on one host at a time. Each patch replaces the one before, so that a change costs
// one restart of the kubelet. If that leaves doubt about which change caused a result, it uses a new host.
type worker struct {
	rig   *rig.Rig
	name  string
	hosts int

	// node is nil until a change needs a host.
	node *oracle
	// history lists the host's changes, back to the last one that it kept.
	history []int
	// patched is whether the host runs more than the base config.
	patched bool
}

// run returns an error only if the change could not be tried.
func (w *worker) run(ctx context.Context, number int, c change) (result, error) {
	began, history := time.Now(), slices.Clone(w.history)

	r, doubtful, err := w.try(ctx, number, c)
	if err == nil && doubtful && len(history) > 0 {
		first := r

		// Harm counts even if it needs the earlier changes, or a race.
		if r, _, err = w.try(ctx, number, c); len(first.Harm) > 0 && len(r.Harm) == 0 {
			r = first
			r.After = history
		}
	}

	r.Seconds = time.Since(began).Round(time.Millisecond).Seconds()

	return r, err
}

// try discards the host, and reports doubt, if the host is harmed or cannot return to the base config.
func (w *worker) try(ctx context.Context, number int, c change) (r result, doubtful bool, err error) {
	if err := w.ensureHost(ctx); err != nil {
		return r, false, err
	}

	a := w.node.patch(ctx, c.patch())
	r = result{Number: number, Patch: c.patch(), Outcome: a.Outcome, Message: a.Message, PatchSeconds: a.took.Round(time.Millisecond).Seconds()}
	r.Lost, r.Harm = w.judge(ctx, c, a)

	if a.Outcome.kept() {
		w.history, w.patched = nil, true
	}

	w.history = append(w.history, number)

	switch {
	case len(r.Harm) > 0:
	case len(r.Lost) > 0:
		// The next change needs a node that does all its jobs.
		r.Harm = w.restore(ctx)
	case w.patched && !a.Outcome.kept() && a.Plan != nil:
		// The cause may be the removal of the earlier patch. If so, removing it alone fails too.
		w.patched, doubtful = false, !w.node.deletePatch(ctx).Outcome.kept()
	}

	if doubtful || len(r.Harm) > 0 {
		return r, true, w.discardHost(ctx)
	}

	return r, false, nil
}

func (w *worker) judge(ctx context.Context, c change, a answer) (lost, harm []finding) {
	switch {
	case a.Outcome == refused || a.Outcome == rolledBack:
		return nil, w.node.check(ctx, nil, 0)
	case !a.Outcome.kept():
		return nil, []finding{{jobOutcome, "neither refused, rolled back nor kept: " + a.Message}}
	}

	off := askedFor(c)

	for _, f := range w.node.check(ctx, off, observation(c)) {
		if slices.Contains(off, f.Job) {
			lost = append(lost, f)
		} else {
			harm = append(harm, f)
		}
	}

	if len(lost) > 0 {
		// The exit code may report the loss too.
		status, _ := w.node.Run(ctx, "keelson", "status")
		if slices.ContainsFunc(lost, func(f finding) bool { return !strings.Contains(status, string(f.Job)) }) {
			harm = append(harm, finding{jobStatus, fmt.Sprintf("`keelson status` does not mention the loss of %v", off)})
		}
	}

	return lost, harm
}

// restore deletes the patch, and returns the jobs that do not come back.
func (w *worker) restore(ctx context.Context) []finding {
	if a := w.node.deletePatch(ctx); !a.Outcome.kept() {
		return []finding{{jobOutcome, fmt.Sprintf("the patch cannot be deleted: %s %s", a.Outcome, a.Message)}}
	}

	w.patched = false

	return w.node.check(ctx, nil, 0)
}

func (w *worker) ensureHost(ctx context.Context) error {
	if w.node != nil {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()

	w.hosts++

	h, err := bootHost(ctx, w.rig, fmt.Sprint(w.name, "-", w.hosts))
	if err != nil {
		return err
	}

	if err := h.start(ctx); err != nil {
		return err
	}

	w.node, err = newOracle(ctx, h)

	return err
}

func (w *worker) discardHost(ctx context.Context) error {
	node := w.node
	if node == nil {
		return nil
	}

	w.node, w.history, w.patched = nil, nil, false

	return node.remove(ctx)
}
