package probation

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Run watches the node until the probation passes or fails. It calls progress with each new wait.
// The node checks run as soon as the kubelet is up. All but the canary run again at the end.
func (t *Trial) Run(ctx context.Context, st state.State, progress func(wait error)) (Findings, error) {
	t.slowdown = clock.SlowdownOf(ctx)
	w := watcher{Trial: t, state: st, progress: progress, findings: Findings{}}

	err := w.runChecks(ctx, func(all []nodecheck.Check) []nodecheck.Check { return all })
	if err == nil {
		err = w.until(ctx, func(r Result) bool { return r.Awaits == "" })
	}

	if err == nil {
		err = w.runChecks(ctx, WithoutCanary)
	}

	return w.findings, err
}

// watcher is one run of a trial.
type watcher struct {
	*Trial

	state    state.State
	progress func(wait error)
	awaited  string
	findings Findings
}

// until evaluates each snapshot, until the probation fails or done accepts a result.
func (w *watcher) until(ctx context.Context, done func(Result) bool) error {
	var result Result

	err := nodestate.Watch(ctx, w.state, func(s nodestate.Snapshot) (bool, time.Time) {
		if len(w.Before.Pods) > 0 {
			s = s.WithPods(ctx, w.state)
		}

		if result = w.Evaluate(s, time.Now()); result.Failure != nil || done(result) {
			return true, time.Time{}
		}

		w.report(result.Awaits, reason.Code(s.Supervisor.Reason))

		return false, result.Due
	})

	return cmp.Or(err, result.Failure)
}

func (w *watcher) report(awaits string, supervisor reason.Code) {
	if awaits == "" || awaits == w.awaited {
		return
	}

	code := reason.OnProbation
	if supervisor == reason.RuntimeUnavailable {
		code = supervisor
	}

	w.awaited = awaits
	w.progress(reason.With(code, reconcile.Waiting("%s", awaits)))
}

// runChecks keeps watching the kubelet while the checks run. If the agent restarts it meanwhile, they start over.
func (w *watcher) runChecks(ctx context.Context, choose func([]nodecheck.Check) []nodecheck.Check) error {
	for w.Checks != nil {
		if err := w.until(ctx, func(r Result) bool { return r.Up }); err != nil {
			return err
		}

		checks, err := w.Checks()
		if err != nil {
			return err
		}

		w.report("the node checks", "")

		running, stop := context.WithCancel(ctx)
		compared, since := make(chan error, 1), w.waitingSince

		go func() {
			defer stop()

			compared <- w.Baseline.compare(running, choose(checks), w.findings)
		}()

		silent := watcher{Trial: w.Trial, state: w.state, progress: func(error) {}}
		err = silent.until(running, func(Result) bool { return w.waitingSince != since })

		stop()

		if checkErr := <-compared; errors.Is(err, context.Canceled) {
			return cmp.Or(ctx.Err(), checkErr)
		} else if err != nil {
			return err
		}
	}

	return nil
}
