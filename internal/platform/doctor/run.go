package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/gen/panicsafe"

	"github.com/keelson-project/keelson/resources/host"
)

// checkTimeout is a little longer than any check waits for a socket.
const checkTimeout = 4 * time.Second

// Outcome is the result of one check.
type Outcome struct {
	Name string
	host.HostCheckSpec
}

// Run runs all checks, and returns their outcomes in the order of Checks.
func Run(ctx context.Context, target Target) ([]Outcome, error) {
	checks := Checks()
	outcomes := make([]Outcome, len(checks))

	return outcomes, Stream(ctx, target, checks, func(o Outcome) error {
		outcomes[slices.IndexFunc(checks, func(c *Check) bool { return c.Name == o.Name })] = o

		return nil
	})
}

// Stream runs checks concurrently, and reports each outcome as soon as it is known.
func Stream(ctx context.Context, target Target, checks []*Check, report func(Outcome) error) error {
	c, err := newChecker(ctx, target)
	if err != nil {
		return err
	}

	outcomes := make(chan Outcome, len(checks))

	for _, check := range checks {
		go func() { outcomes <- Outcome{check.Name, check.runWithTimeout(ctx, c).summary()} }()
	}

	for range checks {
		// A cancelled check says nothing about the host.
		if outcome := <-outcomes; ctx.Err() != nil {
			return ctx.Err()
		} else if err := report(outcome); err != nil {
			return err
		}
	}

	return nil
}

func (check *Check) runWithTimeout(ctx context.Context, c *checker) findings {
	done := make(chan findings, 1)

	if check.running.CompareAndSwap(false, true) {
		go func() {
			var found findings
			if err := panicsafe.Run(func() { found = check.run(c) }); err != nil {
				found = unknown(err)
			}

			check.running.Store(false)

			done <- found
		}()
	}

	select {
	case found := <-done:
		return found
	case <-ctx.Done():
		return nil
	case <-time.After(checkTimeout):
		return failed("the check timed out after %s", checkTimeout).fix("look for an unresponsive disk or network mount")
	}
}

// Warning returns the line that a failed check adds to the node's warnings.
func Warning(name string, result host.HostCheckSpec) string {
	return fmt.Sprintf("host check %s: %s; %s", name, result.Message, result.Fix)
}
