package apply_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
)

func hostConfig(settings string) string {
	return "\n---\n{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, " + settings + "}"
}

// breaks makes a check fail under the kubelets with these values of maxPods.
func (n *node) breaks(check string, limits ...int) {
	n.do(func() {
		n.checked, n.failing = nil, func(name string, maxPods int) bool { return name == check && slices.Contains(limits, maxPods) }
	})
}

func TestACheckThatBreaksRollsTheChangeBack(t *testing.T) {
	for _, check := range []string{"kubelet-api", nodecheck.NewPod} {
		started(t, func(t *testing.T, n *node) {
			n.breaks(check, 50)
			n.expect(patch("a", maxPods(50)), apply.RolledBack, 1, "the node check "+check+" failed: broken ***")
			assert.Equal(t, 3, n.runs(1, 100), "one restart to try the change, and one to undo it")
		})
	}
}

func TestATimeoutBeforeAChangeDoesNotExcuseAFailure(t *testing.T) {
	started(t, func(_ *testing.T, n *node) {
		n.do(func() { n.timesOutAt = 100 })
		n.breaks("kubelet-api", 50)
		n.expect(patch("a", maxPods(50)), apply.RolledBack, 1, "the node check kubelet-api failed")
	})
}

func TestACheckThatWasFailingIsOnlyReported(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.breaks("kubelet-api", 100, 50)
		assert.Equal(t, []string{"the node check kubelet-api failed, as it did before the change: broken hunter2"}, n.expect(patch("a", maxPods(50)), apply.Applied, 2, "").Warnings)
	})
}

func TestACheckGetsTimeToRecover(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.breaks("kubelet-api", 50)
		events := n.submit(patch("a", maxPods(50)))

		n.Advance(8 * time.Second)
		n.breaks("")
		assert.Equal(t, apply.Applied, outcomeOf(events).Outcome)
	})
}

func TestChecksRunAgainAtTheEndOfTheProbation(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		events := n.submit(patch("a", maxPods(50)))

		n.Advance(8 * time.Second)
		assert.ElementsMatch(t, []string{"kubelet-api 100", "kubelet-api 50", "new-pod 50"}, locked(n.machine, &n.checked), "no canary delays the restart")
		n.breaks("kubelet-api", 50)
		assert.Equal(t, apply.RolledBack, outcomeOf(events).Outcome)
	})
}

func TestACanaryThatFailsWithoutTheChangeBlamesNothing(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.breaks(nodecheck.NewPod, 100, 50, 60)
		assert.Contains(t, n.expect(patch("a", maxPods(50)), apply.Applied, 2, "").Warnings[0], "new-pod failed, as it did before the change")
		assert.Equal(t, 4, n.runs(2, 50))
		assert.Equal(t, "superseded active", n.history())

		n.expect(patch("a", maxPods(60)), apply.Applied, 3, "")
		assert.Equal(t, 5, n.runs(3, 60), "the canary is now known to fail, so it runs before the change")
	})
}

func TestTheCanaryIsLeftOutOnlyIfTheHostWasAlreadyOverloaded(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.breaks(nodecheck.NewPod, 50)
		events := n.submit(patch("a", maxPods(50)))

		n.Advance(time.Second)
		n.do(func() { n.slowdown = 30 })
		assert.Equal(t, apply.RolledBack, outcomeOf(events).Outcome)

		assert.Contains(t, n.expect(patch("a", maxPods(50)), apply.Applied, 3, "").Warnings[0], "no canary pod was started")
	})
}

func TestAChangeCannotWeakenItsOwnProbation(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(patch("a", maxPods(100)+hostConfig("probation: 1m, checks: {mine: {command: [x]}}")), apply.Applied, 2, "")

		n.breaks("mine", 50)
		n.expect(patch("a", maxPods(50)), apply.RolledBack, 2, "the node check mine failed")

		began := time.Now()

		n.expect(patch("a", maxPods(60)+hostConfig("probation: 0s")), apply.Applied, 4, "")
		assert.GreaterOrEqual(t, time.Since(began), time.Minute)
	})
}

func TestARollbackEndsAProbationAtOnce(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		events, began := n.submit(patch("a", maxPods(50)+hostConfig("probation: 24h"))), time.Now()

		n.Advance(time.Minute)
		n.expect(apply.Request{Cause: apply.Rollback, Author: "root"}, apply.Applied, 1, "")
		assert.Equal(t, "revision 2 was rolled back: it was cancelled by root", outcomeOf(events).Message)
		assert.Less(t, time.Since(began), 70*time.Second)
		n.runs(1, 100)
	})
}

func TestADryRunOfARollbackLeavesAProbationAlone(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		events := n.submit(patch("a", maxPods(50)))

		n.Advance(time.Second)
		n.ask(with(apply.Request{Cause: apply.Rollback}, "dry-run"))
		assert.Equal(t, apply.Applied, outcomeOf(events).Outcome)
	})
}

func TestAStaticPodGetsAProbationWithoutARestart(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.breaks("")
		n.expect(patch("a", "machine: {pods: [{metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}]}"), apply.Applied, 2, "")
		assert.Contains(t, locked(n.machine, &n.checked), "new-pod 100")
		assert.Equal(t, 1, n.runs(2, 100))
	})
}

func TestOnlyALastingFailureOfTheHealthProbeFailsAChange(t *testing.T) {
	for stall, want := range map[time.Duration]apply.Outcome{10 * time.Second: apply.Applied, 25 * time.Second: apply.RolledBack} {
		started(t, func(t *testing.T, n *node) {
			events := n.submit(patch("a", maxPods(50)))

			n.Advance(2 * time.Second)
			n.do(func() { n.stalled = true })
			n.Advance(stall)
			n.do(func() { n.stalled = false })
			assert.Equal(t, want, outcomeOf(events).Outcome)
		})
	}
}

func TestACheckThatFailsOnceBeforeTheChangeStillCounts(t *testing.T) {
	started(t, func(_ *testing.T, n *node) {
		var runs atomic.Int32

		n.do(func() {
			n.failing = func(name string, maxPods int) bool {
				return name == nodecheck.KubeletAPI && (runs.Add(1) == 1 || maxPods == 50)
			}
		})
		n.expect(patch("a", maxPods(50)), apply.RolledBack, 1, "kubelet-api")
	})
}

func TestTheFixForACrashingKubeletIsNotBlamedForTheCanary(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.do(func() { n.stalled = true })
		n.Advance(10 * time.Second)
		n.breaks(nodecheck.NewPod, 50)
		events := n.submit(patch("a", maxPods(50)))

		n.Advance(time.Second)
		n.do(func() { n.stalled = false })

		got := outcomeOf(events)
		assert.Equal(t, apply.Applied, got.Outcome, got.Message)
		assert.NotContains(t, locked(n.machine, &n.checked), "new-pod 100")
	})
}
