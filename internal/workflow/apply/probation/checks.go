package probation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"
	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/resources/host"
)

// retryInterval is the pause before a failed check runs again.
const retryInterval = time.Second

// Baseline has, by name, the result of each node check before a change.
type Baseline map[string]host.CheckResult

// Passed is true for a check that was skipped too, and false for one that did not run.
func (b Baseline) Passed(name string) bool {
	status, ran := b[name]

	return ran && !nodecheck.Result{Status: status}.Failed()
}

// blames reports whether a result fails the change. A timeout before it excuses only another timeout.
func (b Baseline) blames(check nodecheck.Check, now nodecheck.Result) bool {
	return now.Failed() && !check.Advisory && (b.Passed(check.Name) || b[check.Name] == host.CheckUnknown && now.Status == host.CheckFailed)
}

// Measure runs the checks. One that fails gets a second attempt, because a failure by chance would excuse the change.
func Measure(ctx context.Context, checks []nodecheck.Check) Baseline {
	baseline := Baseline{}

	for range 2 {
		for i, result := range nodecheck.RunAll(ctx, checks) {
			baseline[checks[i].Name] = result.Status
		}

		checks = xslices.Filter(checks, func(check nodecheck.Check) bool { return !baseline.Passed(check.Name) && !check.Advisory })
	}

	return baseline
}

// WithoutCanary leaves out the one check that takes seconds.
func WithoutCanary(checks []nodecheck.Check) []nodecheck.Check {
	return slices.DeleteFunc(checks, nodecheck.Check.IsCanary)
}

// EditChecks passes the trial's checks through edit whenever they are listed.
func (t *Trial) EditChecks(edit func([]nodecheck.Check) []nodecheck.Check) {
	all := t.Checks
	t.Checks = func() ([]nodecheck.Check, error) {
		checks, err := all()

		return edit(checks), err
	}
}

// CheckError is a node check that passed before a change, and fails after it.
type CheckError struct {
	Name string
	nodecheck.Result
}

func (e CheckError) Error() string {
	return fmt.Sprintf("the node check %s %s: %s", e.Name, verdict(e.Result), e.Message)
}

func verdict(r nodecheck.Result) string {
	if r.Status == host.CheckUnknown {
		return "timed out"
	}

	return "failed"
}

// Findings has the latest result of each check that has run after a change.
type Findings map[string]nodecheck.Result

// compare runs the checks, and returns as soon as one of them fails the change.
func (b Baseline) compare(ctx context.Context, checks []nodecheck.Check, findings Findings) error {
	group, ctx := errgroup.WithContext(ctx)
	results := make([]nodecheck.Result, len(checks))

	for i, check := range checks {
		group.Go(func() (err error) {
			results[i], err = b.settle(ctx, check)

			return err
		})
	}

	err := group.Wait()
	if err == nil {
		for i, check := range checks {
			findings[check.Name] = results[i]
		}
	}

	return err
}

// settle repeats a check that would fail the change, until it passes or its grace period is over. Any other
// check, such as that of a new static pod, is repeated only until it passes or has an error to show.
func (b Baseline) settle(ctx context.Context, check nodecheck.Check) (nodecheck.Result, error) {
	result := check.Run(ctx)

	for grace := clock.NewDeadline(time.Now(), check.Grace); (b.blames(check, result) || result.Pending) && !grace.Passed(time.Now(), clock.SlowdownOf(ctx)); {
		if !clock.Sleep(ctx, retryInterval) {
			break
		}

		result = check.Run(ctx)
	}

	// A cancelled check says nothing about the node.
	if ctx.Err() != nil || !b.blames(check, result) {
		return result, ctx.Err()
	}

	return result, CheckError{check.Name, result}
}

// Notes describes, for a change that has passed, the checks that fail without being its fault, and those that tested less than usual.
func (f Findings) Notes(before Baseline) (notes []string) {
	for name, result := range f {
		switch earlier, ranBefore := before[name]; {
		case !result.Failed() && result.Limited:
			notes = append(notes, fmt.Sprintf("node check %s: %s", name, result.Message))
		case !result.Failed():
		case before.Passed(name):
			notes = append(notes, fmt.Sprintf("the advisory node check %s %s: %s", name, verdict(result), result.Message))
		case ranBefore && earlier != result.Status:
			notes = append(notes, fmt.Sprintf("the node check %s %s, and did not pass before the change either: %s", name, verdict(result), result.Message))
		case ranBefore:
			notes = append(notes, fmt.Sprintf("the node check %s %s, as it did before the change: %s", name, verdict(result), result.Message))
		default:
			notes = append(notes, fmt.Sprintf("the new node check %s %s: %s", name, verdict(result), result.Message))
		}
	}

	slices.Sort(notes)

	return notes
}
