package apply_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

const longWork = 3 * time.Minute

// slowMachine takes minutes for each pin, and for each run of a node check.
type slowMachine struct{ *machine }

func (m slowMachine) Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error) {
	clock.Sleep(ctx, longWork)

	return m.machine.Pin(ctx, c, current, progress)
}

func (slowMachine) Checks(map[string]k8s.PodStatusSpec, []machineconfig.Check, []machineconfig.Check) ([]nodecheck.Check, error) {
	return []nodecheck.Check{{Name: "slow", Run: func(ctx context.Context) nodecheck.Result {
		clock.Sleep(ctx, longWork)

		return nodecheck.Result{Status: host.CheckOK}
	}}}, nil
}

// longestStep returns the longest time for which the loop is busy during work.
func (n *node) longestStep(work func()) (longest time.Duration) {
	ctx, cancel := context.WithCancel(n.tb.Context())

	go func() {
		defer cancel()

		work()
	}()

	for clock.Sleep(ctx, time.Second) {
		longest = max(longest, n.loop.Busy())
	}

	return longest
}

func TestLongWaitsDoNotCountAsBusy(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.loop.Kubelets, n.loop.NodeChecker = slowMachine{n.machine}, slowMachine{n.machine}

		wait := func() error { time.Sleep(longWork); return nil }
		change := patch("a.yaml", standalone("image: example.com/kubelet:v1.34.3\n---\n{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, probation: 3m}"))

		assert.Less(t, n.longestStep(func() {
			assert.NoError(t, wait())
			assert.Equal(t, apply.Unconfirmed, outcomeOf(n.submit(with(change, "try"))).Outcome)
			assert.NoError(t, wait())
			assert.Equal(t, apply.Applied, outcomeOf(n.submit(apply.Request{Cause: apply.Confirm})).Outcome)
			assert.NoError(t, n.loop.Clear(t.Context(), t.TempDir()+"/backup", wait, wait))
		}), 2*time.Second)
	})
}

func TestWaitingForTheAPIServerDoesNotCountAsBusy(t *testing.T) {
	joined(t, func(t *testing.T, n *node) {
		n.expect(patch("a", limit(150)), apply.Applied, 2, "")
		assert.Less(t, n.longestStep(func() { time.Sleep(longWork) }), 2*time.Second)
		assert.Contains(t, n.warnings(), "revision 2 is provisional")
	})
}

func TestABlockedStepCountsAsBusy(t *testing.T) {
	blockWrites := func(n *node) {
		n.do(func() { n.onWrite = func(string) error { time.Sleep(longWork); return nil } })
	}
	blockCopy := func(n *node) { n.loop.Kubelets = slowMachine{n.machine} }

	for name, c := range map[string]struct {
		block   func(*node)
		request apply.Request
	}{
		"a write":                       {blockWrites, applyRequest()},
		"the copy of a kubelet":         {blockCopy, applyRequest()},
		"the same, for a reload's copy": {blockCopy, reload()},
	} {
		t.Run(name, func(t *testing.T) {
			started(t, func(t *testing.T, n *node) {
				c.block(n)
				n.write("config.yaml", maxPods(50))

				require.Greater(t, n.longestStep(func() { outcomeOf(n.submit(c.request)) }), longWork-2*time.Second)
				n.Settle()
				assert.Zero(t, n.loop.Busy())
			})
		})
	}
}
