package apply_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestAChangeThatFailsIsRolledBack(t *testing.T) {
	for pods, want := range map[int]struct {
		message string
		takes   float64
	}{
		dies:  {"revision 2 was rolled back: the kubelet failed: exit code 1: ", 1.45},
		hangs: {"after 60 s it was still waiting for the kubelet to become healthy", 61},
	} {
		started(t, func(t *testing.T, n *node) {
			before, began := []any{tree(n.configDir), tree(n.root)}, time.Now()

			n.expect(patch("a", maxPods(pods)), apply.RolledBack, 1, want.message)
			assert.InDelta(t, want.takes, time.Since(began).Seconds(), 0.1)
			assert.Equal(t, 3, n.runs(1, 100))
			assert.Equal(t, before, []any{tree(n.configDir), tree(n.root)})
			assert.Equal(t, "ConfigRolledBack", n.takeCluster())

			n.restart()
			assert.Equal(t, 3, n.runs(1, 100))
			n.status(runtime.ControllerReady, "")
			assert.Contains(t, kit.Get[*runtime.ControllerStatus](n.Runtime, apply.Name).TypedSpec().Warnings[0], want.message)

			assert.NotContains(t, tree(n.stateDir)["revisions/000002.json"], "hunter2")

			failed := kit.Get[*config.Revision](n.Runtime, "2").TypedSpec()
			assert.Equal(t, "rolled-back root patch", fmt.Sprint(failed.State, " ", failed.Author, " ", failed.Cause))
		})
	}
}

func TestFilesThatFailedAreNotTriedInALoop(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.write("patches/bad.yaml", maxPods(dies))
		n.expect(reload(), apply.RolledBack, 1, "unlucky")
		n.status(runtime.ControllerInvalid, "unlucky")
		assert.Empty(t, kit.Get[*runtime.ControllerStatus](n.Runtime, apply.Name).TypedSpec().Warnings, "the message already has the failure")
		n.expect(reload(), apply.Refused, 1, "have failed before: revision 2 was rolled back")

		t.Log("They are not retried after an unrelated change or a boot either")
		n.expect(patch("a", "# a note"), apply.Applied, 3, "")
		n.reboot()
		assert.Equal(t, 4, n.runs(3, 100))
		n.status(runtime.ControllerInvalid, "unlucky")

		n.expect(applyRequest(), apply.RolledBack, 3, "unlucky")
		n.write("patches/bad.yaml", maxPods(2))
		n.expect(reload(), apply.Applied, 5, "")
		n.status(runtime.ControllerReady, "")
	})
}

func TestAChangeIsNotRetriedAfterTwoInterruptedProbations(t *testing.T) {
	started(t, func(_ *testing.T, n *node) {
		n.write("config.yaml", maxPods(2))

		for range 2 {
			n.start()
			n.Advance(time.Second)
			n.status(runtime.ControllerWaiting, "probation")
		}

		n.restart()
		n.runs(1, 100)
		n.status(runtime.ControllerInvalid, "stopped during its probation")
	})
}

func TestAResumedRollbackEndsWhenTheGoodRevisionRuns(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		record := func() string { return tree(n.stateDir)["revisions/000002.json"] }

		n.submit(patch("a", maxPods(2)))
		n.Advance(time.Second)
		assert.Contains(t, record(), `"before"`)

		n.restart()
		n.runs(1, 100)
		assert.NotContains(t, record(), `"before"`)
		assert.Equal(t, "ConfigRolledBack", n.takeCluster())
	})
}

func TestTheGoodRevisionIsRetriedIfItFailsToo(t *testing.T) {
	started(t, func(_ *testing.T, n *node) {
		n.do(func() { n.allDie = true })
		n.expect(patch("a", maxPods(2)), apply.RolledBack, 1, "Revision 1 does not work either")
		n.do(func() { n.allDie = false })
		n.Advance(time.Minute)
		n.runs(1, 100)
	})
}

func TestAFirstConfigIsNotRolledBack(t *testing.T) {
	fresh(t, func(t *testing.T, n *node) {
		n.start()
		n.expect(replace(maxPods(dies)), apply.Pending, 1, "unlucky")
		n.Advance(time.Minute)
		assert.Greater(t, len(locked(n.machine, &n.kubelets)), 5)
		n.expect(with(patch("a", maxPods(2)), "try"), apply.Refused, 1, "no working revision")

		n.restart()
		n.expect(patch("a", maxPods(hangs)), apply.Pending, 2, "to become healthy")
		n.expect(patch("a", maxPods(3)), apply.Applied, 3, "")
		n.expect(apply.Request{Cause: apply.Rollback}, apply.Refused, 3, "no earlier revision that worked")
		n.expect(patch("a", maxPods(dies)), apply.RolledBack, 3, "unlucky")
	})

	t.Log("A first config that works can be rolled back to before its probation ends")
	fresh(t, func(_ *testing.T, n *node) {
		n.write("config.yaml", maxPods(1))
		n.start()
		n.Advance(time.Second)
		n.expect(patch("a", maxPods(dies)), apply.RolledBack, 1, "unlucky")
	})
}

func TestARollbackRestoresTheAddress(t *testing.T) {
	for _, crash := range []bool{false, true} {
		started(t, func(t *testing.T, n *node) {
			n.do(func() { n.addresses = append(n.addresses, "192.0.2.20/24") })
			n.restart()

			events := n.submit(patch("a", maxPods(hangs)+"\n    nodeIP: {validSubnets: [192.0.2.20]}"))
			n.Advance(time.Second)
			assert.Equal(t, "192.0.2.20", n.kubelet().launch.Flag("node-ip"))

			if crash {
				n.reboot()
			}

			outcomeOf(events)
			assert.Equal(t, "192.0.2.10", n.kubelet().launch.Flag("node-ip"))

			n.expect(patch("a", maxPods(2)), apply.Applied, 3, "")
			assert.Equal(t, "192.0.2.10", n.kubelet().launch.Flag("node-ip"))
		})
	}
}

func TestATryIsRolledBackUnlessItIsConfirmed(t *testing.T) {
	confirm := apply.Request{Cause: apply.Confirm}

	for name, ending := range map[string]struct {
		act  func(*node)
		pods int
	}{
		"confirmed":              {func(n *node) { n.expect(confirm, apply.Applied, 2, "") }, 2},
		"confirmed after boot":   {func(n *node) { n.reboot(); n.expect(confirm, apply.Applied, 2, "") }, 2},
		"left alone":             {func(n *node) { n.Advance(4 * time.Minute); n.runs(2, 2) }, 100},
		"across a restart":       {func(n *node) { n.restart(); n.runs(2, 2) }, 100},
		"with the agent stopped": {func(n *node) { n.stop(); time.Sleep(time.Hour); n.restart() }, 100},
		"cancelled":              {func(n *node) { n.expect(apply.Request{Cause: apply.Rollback}, apply.Applied, 1, "") }, 100},
	} {
		t.Run(name, func(t *testing.T) {
			started(t, func(t *testing.T, n *node) {
				got := n.expect(with(patch("a", maxPods(2)), "try", "drain"), apply.Unconfirmed, 2, "")
				assert.Equal(t, 5*time.Minute, time.Until(got.ConfirmBy))
				assert.Equal(t, "hold drain ConfigUnconfirmed", n.takeCluster())
				assert.Empty(t, n.drift())
				n.status(runtime.ControllerWaiting, "keelson confirm")
				n.expect(patch("b", maxPods(3)), apply.Refused, 2, "revision 2 is waiting for confirmation")
				require.Error(t, n.supervisor.Send(t.Context(), service.Pause))

				ending.act(n)
				n.Advance(6 * time.Minute)

				revision := map[int]int{2: 2, 100: 1}[ending.pods]
				n.runs(revision, ending.pods)
				assert.Len(t, tree(n.configDir), revision)
				n.status(runtime.ControllerReady, "")
				n.expect(confirm, apply.Refused, revision, "no revision is waiting for confirmation")
				require.NoError(t, n.supervisor.Send(t.Context(), service.Restart))

				if name != "with the agent stopped" {
					assert.Contains(t, n.takeCluster(), "release")
				}
			})
		})
	}
}

func TestRollbackReturnsToARevision(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		rollback := func(to uint64) apply.Request { return apply.Request{Cause: apply.Rollback, Target: to} }

		n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
		n.expect(patch("a", maxPods(dies)), apply.RolledBack, 2, "")
		n.expect(patch("b", maxPods(4)), apply.Applied, 4, "")

		difference, from, err := n.loop.Compare(t.Context(), 0, 4)
		require.NoError(t, err)
		assert.EqualValues(t, 2, from)
		assert.Equal(t, []string{n.configDir + "/patches/b.yaml"}, difference.Files)
		assert.Contains(t, difference.From.Spec.Config, `"maxPods":2,`)

		n.expect(rollback(0), apply.Applied, 5, "")
		n.runs(5, 2)
		n.expect(rollback(2), apply.Unchanged, 5, "")
		n.expect(rollback(9), apply.Refused, 5, "there is no revision 9")
		n.expect(rollback(1), apply.Applied, 6, "")
		assert.Equal(t, map[string]string{"config.yaml": maxPods(100)}, tree(n.configDir))
	})
}

func TestARollbackDuringAProbationUndoesOnlyThatRevision(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
		events := n.submit(patch("b", maxPods(hangs)))
		n.Advance(5 * time.Second)
		n.ask(apply.Request{Cause: apply.Rollback})
		require.Equal(t, apply.RolledBack, outcomeOf(events).Outcome)
		assert.Equal(t, 2, n.podLimit(), "revision 2 was undone too")
	})
}

func TestReapplyingABrokenFirstConfigDoesNotSucceed(t *testing.T) {
	fresh(t, func(t *testing.T, n *node) {
		n.restart()
		n.expect(replace(maxPods(dies)), apply.Pending, 1, "")
		assert.Equal(t, apply.Pending, n.ask(replace(maxPods(dies))).Outcome)
	})
}

func TestAnUnconfirmedTryRefusesAHandover(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(with(patch("a", maxPods(2)), "try"), apply.Unconfirmed, 2, "")

		running := n.kubelet().launch
		_, err := n.loop.CheckHandover(t.Context(), running, running)
		assert.ErrorContains(t, err, "run `keelson confirm` to keep it, or `keelson rollback`")
	})
}

func TestATryCancelledOnAFullDiskIsNotResumed(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(with(patch("a", maxPods(2)), "try"), apply.Unconfirmed, 2, "")
		full := true

		n.do(func() {
			n.onWrite = func(string) error {
				defer func() { full = false }() // a removal needs no disk space

				return map[bool]error{true: syscall.ENOSPC}[full]
			}
		})
		n.expect(apply.Request{Cause: apply.Rollback}, apply.Applied, 1, "")
		n.restart()
		assert.Equal(t, 100, n.podLimit())
	})
}

func TestADeadKubeletCannotBeConfirmed(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(with(patch("a", maxPods(2)), "try"), apply.Unconfirmed, 2, "")
		n.do(func() { n.allDie = true })
		n.kubelet().end(1)
		n.Advance(time.Minute)
		assert.NotEqual(t, apply.Applied, n.ask(apply.Request{Cause: apply.Confirm}).Outcome)
	})
}

func TestOtherRequestsWaitForAnUninterruptibleProbation(t *testing.T) {
	for _, other := range []apply.Request{reload(), with(patch("a", maxPods(2)), "dry-run")} {
		fresh(t, func(t *testing.T, n *node) {
			n.start()

			first, began := replace(maxPods(100)), time.Now()
			first.Uninterruptible = true
			events := n.submit(first)

			n.Advance(time.Second)
			assert.NotEqual(t, apply.Refused, n.ask(other).Outcome)
			assert.Equal(t, apply.Applied, outcomeOf(events).Outcome)
			assert.GreaterOrEqual(t, time.Since(began), 10*time.Second)
		})
	}
}
