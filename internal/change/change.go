package change

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/reconcile"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// change is one reading of the directory, on its way to becoming a revision.
type change struct {
	*Loop
	request

	// yield lets the next request take over.
	yield func()

	revision revision
	config   *machineconfig.Config
	// problems are those that the files have by themselves.
	problems machineconfig.Problems
	warnings []string
	answered bool
}

func (c *change) run(ctx context.Context) {
	defer c.yield()
	defer c.release(ctx)
	defer c.answer(Refused, "another change took its place, or the agent is stopping")

	if c.Supervisor.Paused() {
		c.Logger.Warn("the config directory is not read while the node is paused")
		c.report(ctx, nil)
		c.answer(Refused, "the node is paused; run `keelson resume` first")

		return
	}

	if err := c.read(); err != nil {
		c.report(ctx, err)
		c.answer(Refused, err.Error())

		return
	}

	for delay := 250 * time.Millisecond; ; {
		outcome, err := c.try(ctx)
		if err != nil && ctx.Err() != nil {
			break
		}

		if outcome == Pending {
			c.put(ctx, c.revision.resource(config.RevisionPreparing, err.Error()))
		} else {
			c.withdraw(ctx)
		}

		c.release(ctx)
		c.report(ctx, err)
		c.answer(outcome, c.status.Message)
		c.yield()

		if outcome != Pending || !sleep(ctx, delay) {
			break
		}

		delay = min(2*delay, c.longestDelay(err))
	}

	c.withdraw(context.WithoutCancel(ctx))
}

// longestDelay is short where looking costs no more than a stat.
func (c *change) longestDelay(err error) time.Duration {
	if reconcile.StatusOf(err).State != runtime.ControllerFailed && !plan.RunsImage(c.config) {
		return 500 * time.Millisecond
	}

	return 10 * time.Second
}

// read loads the directory once: a change that is tried again never sees a later, half-saved edit.
func (c *change) read() error {
	layers, problems := machineconfig.ReadDir(c.ConfigDir)
	if problems.Err() == nil && layers != nil {
		loaded, more := machineconfig.Load(layers[0], layers[1:]...)
		if c.config, problems = loaded, append(problems, more...); loaded != nil {
			problems = append(problems, plan.CheckCluster(loaded)...)
		}
	}

	c.revision = revision{Number: c.lastNumber + 1, Time: time.Now(), Cause: string(c.cause), Layers: layers}
	c.problems = problems

	if err := problems.Err(); err != nil && c.config == nil {
		return reconcile.Invalid(err)
	} else if layers == nil {
		return reconcile.Waiting("%s; write it (`keelson init` prints a start), then run `keelson apply` or `kill -HUP %d`",
			filepath.Join(c.ConfigDir, "config.yaml"), os.Getpid())
	}

	return nil
}

// try goes down the road once.
func (c *change) try(ctx context.Context) (Outcome, error) {
	if c.Supervisor.Paused() {
		return Pending, reconcile.Waiting("`keelson resume`, to go on with the change")
	}

	active := c.active.Load()
	pinErr := c.pin(ctx, active)
	unchanged := pinErr == nil && c.revision.equals(active)

	curable, objection := c.check(ctx, pinErr == nil && !unchanged)

	switch {
	case unchanged:
		return Unchanged, nil
	case objection != nil && curable:
		return Pending, objection
	case objection != nil:
		return Refused, objection
	case pinErr != nil && active == nil:
		// A first config shows what it comes to while it waits for its kubelet.
		return Pending, cmp.Or(c.activate(ctx, c.revision, c.config), pinErr)
	case pinErr != nil:
		return Pending, pinErr
	default:
		return c.record(ctx)
	}
}

func (c *change) record(ctx context.Context) (Outcome, error) {
	if err := c.store.write(c.revision); err != nil {
		return Pending, fmt.Errorf("record the revision: %w", err)
	}

	return Applied, c.commit(context.WithoutCancel(ctx), c.revision, c.config)
}

// pin sets the revision's kubelet. Nothing is fetched for a config that is known to be wrong.
func (c *change) pin(ctx context.Context, active *revision) error {
	var current config.Pin
	if active != nil {
		current = active.Kubelet
	}

	if c.problems.Err() != nil {
		if plan.RunsImage(c.config) == (current.Image != "") {
			c.revision.Kubelet = current // its version is the best guess for the rules
		}

		return nil
	}

	if c.cause == Apply && active != nil && c.Kubelets.Superseded(ctx, current) {
		current = config.Pin{}
	}

	pin, err := c.Kubelets.Pin(ctx, c.config, current, func(text string) { c.progress(ctx, text) })
	c.revision.Kubelet = pin

	return err
}

func (r revision) equals(other *revision) bool {
	return other != nil && r.Kubelet == other.Kubelet && sameLayers(r.Layers, other.Layers)
}

func sameLayers(a, b []machineconfig.Layer) bool {
	return slices.EqualFunc(a, b, func(a, b machineconfig.Layer) bool { return a.Name == b.Name && bytes.Equal(a.Data, b.Data) })
}

func (c *change) progress(ctx context.Context, text string) {
	c.yield()
	c.put(ctx, c.revision.resource(config.RevisionPreparing, text))

	// On a second try, the status goes on saying why the first one failed.
	if !c.answered {
		c.report(ctx, reconcile.Waiting("the kubelet of revision %d: %s", c.revision.Number, text))

		if len(c.events) < cap(c.events)-1 {
			c.events <- Event{Message: text}
		}
	}
}

// answer gives the outcome, if none has been given.
func (c *change) answer(outcome Outcome, message string) {
	if c.answered {
		return
	}

	event := Event{Outcome: outcome, Message: message, Warnings: c.warnings}
	if active := c.active.Load(); active != nil {
		event.Revision = active.Number
	}

	c.answered = true
	c.events <- event
	close(c.events)
}
