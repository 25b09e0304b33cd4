package apply_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestChangesThroughTheAPIReachTheDirectory(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		whole := replace(maxPods(1), "a.yml", maxPods(2), "b.json", "{}")
		n.expect(whole, apply.Applied, 2, "")
		n.expect(whole, apply.Unchanged, 2, "")

		n.expect(patch("a", maxPods(3)), apply.Applied, 3, "")
		n.expect(patch("a.yml", maxPods(3)), apply.Unchanged, 3, "")

		base := replace(maxPods(4))
		base.Config.KeepPatches = true
		n.expect(base, apply.Applied, 4, "")
		assert.Equal(t, map[string]string{"config.yaml": maxPods(4), "patches/a.yml": maxPods(3), "patches/b.json": "{}"}, tree(n.configDir))

		remove := apply.Request{Cause: apply.Patch, Patch: apply.PatchFile{Name: "b", Delete: true}}
		n.expect(remove, apply.Applied, 5, "")
		assert.Contains(t, n.expect(remove, apply.Unchanged, 5, "").Warnings[0], "there is no patch")

		n.expect(replace(maxPods(5)), apply.Applied, 6, "")
		assert.Equal(t, map[string]string{"config.yaml": maxPods(5)}, tree(n.configDir))
		assert.Empty(t, n.drift())

		for _, name := range []string{"", "../config", ".hidden", "a/b", "a\n", "\xff"} {
			n.expect(patch(name, maxPods(1)), apply.Refused, 6, "cannot name a patch")
		}

		n.expect(replace("", "a", "", "a.yaml", ""), apply.Refused, 6, "two patches named")
	})
}

func TestADryRunChangesNothing(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		before := []any{tree(n.configDir), tree(n.stateDir)}
		got := n.expect(with(patch("a", maxPods(2)), "dry-run"), apply.Planned, 1, "")

		assert.Contains(t, got.Plan.To.Spec.Config, `"maxPods":2,`)
		assert.Equal(t, 2, locked(n.machine, &n.validations))
		assert.Equal(t, before, []any{tree(n.configDir), tree(n.stateDir)})
		assert.Empty(t, n.takeCluster())
		n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
	})
}

func TestAManualEditIsNeverLost(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.write("patches/mine.yaml", "half saved: [")
		n.expect(patch("mine", maxPods(2)), apply.Refused, 1, "would overwrite a manual edit of "+n.configDir+"/patches/mine.yaml")
		n.expect(replace(maxPods(2)), apply.Refused, 1, "would overwrite a manual edit")
		assert.Contains(t, n.expect(replace(maxPods(100)), apply.Unchanged, 1, "").Warnings[0], "is left in place")

		n.expect(patch("other", maxPods(2)), apply.Applied, 2, "")
		assert.Contains(t, n.drift(), "(mine.yaml)")

		n.expect(with(replace(maxPods(100), "other", maxPods(2)), "overwrite"), apply.Unchanged, 2, "")
		assert.Empty(t, n.drift())
		assert.Contains(t, slices.Collect(maps.Values(tree(n.configDir))), "half saved: [")

		t.Log("An edit made during the probation is kept too")

		events := n.submit(patch("other", maxPods(3)))
		n.Advance(time.Second)
		n.write("patches/other.yaml", "# mine")
		assert.Equal(t, apply.Applied, outcomeOf(events).Outcome)
		assert.Equal(t, "# mine", tree(n.configDir)["patches/other.yaml"])
		assert.Contains(t, n.drift(), "(other.yaml)")
	})
}

func TestChangesAreSerialisedAndNoneIsLost(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		ctx, disconnect := context.WithCancel(t.Context())
		_, err := n.loop.Submit(ctx, patch("a", maxPods(2)))
		require.NoError(t, err)
		disconnect()

		var queued []chan apply.Event

		for _, r := range []apply.Request{patch("a", maxPods(3)), replace(maxPods(4)), patch("b", maxPods(5)), patch("a", maxPods(2))} {
			done := make(chan apply.Event, 1)
			queued = append(queued, done)

			go func() { done <- outcomeOf(n.submit(r)) }()

			n.Settle()
		}

		for i, want := range []string{"refused the change was made against revision 1, but revision 2 is active", "refused the change", "applied", "unchanged"} {
			got := <-queued[i]
			assert.Contains(t, fmt.Sprint(got.Outcome, " ", got.Message), want)
		}

		n.runs(3, 5)

		conditional := patch("c", maxPods(6))
		conditional.IfRevision = new(uint64(2))
		n.expect(conditional, apply.Refused, 3, "made against revision 2")
		conditional.IfRevision = new(uint64(3))
		n.expect(conditional, apply.Applied, 4, "")
	})
}

func TestTheConfigDirectoryMayMove(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
		n.stop()

		moved := t.TempDir() + "/elsewhere"
		require.NoError(t, os.Rename(n.configDir, moved))
		n.configDir = moved

		n.restart()
		n.runs(2, 2)
		assert.Empty(t, n.drift())
	})
}

func TestOverwriteRestoresAFileOfTheActiveRevision(t *testing.T) {
	for _, r := range []apply.Request{patch("a", maxPods(2)), {Cause: apply.Rollback, Target: 2}} {
		started(t, func(t *testing.T, n *node) {
			n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
			n.write("patches/a.yaml", maxPods(3))
			got := n.expect(with(r, "overwrite"), apply.Unchanged, 2, "")
			n.restart()
			assert.Equal(t, 2, n.podLimit(), "warnings: %q", got.Warnings)
		})
	}
}

func TestAReplacementCanKeepPatchesMadeWhileItWasQueued(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(patch("dropped", "{}"), apply.Applied, 2, "")
		n.submit(patch("kept", maxPods(2)))

		whole := replace(maxPods(3))
		whole.Config.KeepFromDirectory = func(name string) bool { return name == "kept.yaml" }
		n.expect(whole, apply.Applied, 4, "")
		assert.Equal(t, map[string]string{"config.yaml": maxPods(3), "patches/kept.yaml": maxPods(2)}, tree(n.configDir))
	})
}

func TestClearBacksUpTheHistoryUnlessItsPreconditionFails(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		backup := n.stateDir + "/backup"
		removeConfig := func() error { return os.Remove(n.configDir + "/config.yaml") }

		require.ErrorIs(t, n.loop.Clear(t.Context(), backup, func() error { return os.ErrPermission }, removeConfig), os.ErrPermission)
		assert.Equal(t, "active", n.history())
		assert.Len(t, tree(n.configDir), 1)

		n.expect(with(patch("a", maxPods(2)), "try"), apply.Unconfirmed, 2, "")
		require.NoError(t, n.loop.Clear(t.Context(), backup, func() error { return nil }, removeConfig))
		assert.Empty(t, n.history())
		assert.Len(t, tree(backup), 2)
		n.status(runtime.ControllerWaiting, "config.yaml")
		n.expect(replace(maxPods(3)), apply.Applied, 3, "")
	})
}
