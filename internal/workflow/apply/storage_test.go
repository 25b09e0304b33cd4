package apply_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestAFullDiskRefusesTheChange(t *testing.T) {
	for _, full := range []string{"revisions/", ".probe"} {
		started(t, func(t *testing.T, n *node) {
			n.do(func() {
				n.onWrite = func(name string) error { return map[bool]error{true: syscall.ENOSPC}[strings.Contains(name, full)] }
			})

			for _, text := range []string{maxPods(2), "# restarts nothing"} {
				n.expect(patch("a", text), apply.Refused, 1, "no space left")
				n.Advance(time.Minute)
				assert.Equal(t, 1, n.runs(1, 100))
				assert.Len(t, tree(n.configDir), 1)
			}

			t.Log("A reload is retried until the disk has space")
			n.write("config.yaml", maxPods(2))
			outcomeOf(n.submit(reload()))
			n.do(func() { n.onWrite = nil })
			n.Advance(time.Minute)
			n.runs(2, 2)
		})
	}
}

func TestADiskThatFillsDuringProbationRollsBack(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		events := n.submit(patch("a", maxPods(2)))
		n.Advance(time.Second)
		n.do(func() { n.onWrite = func(string) error { return syscall.ENOSPC } })
		assert.Equal(t, apply.RolledBack, outcomeOf(events).Outcome)

		n.restart()
		n.runs(1, 100)
		assert.Equal(t, "active rolled-back", n.history())
	})
}

func TestADamagedRevisionIsSkipped(t *testing.T) {
	damage := func(n *node) {
		name := n.stateDir + "/revisions/000002.json"
		n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
		n.stop()
		n.put(name, strings.Replace(tree(n.stateDir)["revisions/000002.json"], `"data":"b`, `"data":"c`, 1))
	}

	t.Log("The config directory is preferred to an older revision")
	started(t, func(t *testing.T, n *node) {
		damage(n)
		n.restart()
		assert.Equal(t, 2, n.runs(3, 2))
		assert.Equal(t, "superseded damaged active", n.history())
		assert.Contains(t, kit.Get[*runtime.ControllerStatus](n.Runtime, apply.Name).TypedSpec().Warnings[0], "000002.json is damaged")
		n.expect(apply.Request{Cause: apply.Rollback, Target: 2}, apply.Refused, 3, "is damaged")
	})

	started(t, func(t *testing.T, n *node) {
		damage(n)
		require.NoError(t, os.RemoveAll(n.configDir))
		n.restart()
		assert.Equal(t, 2, n.podLimit(), "the older revision has not been checked against the pods")
		n.reboot()
		n.runs(1, 100)
	})
}

func TestTheHistoryIsBoundedButKeepsTheGoodRevision(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		for range 22 {
			n.expect(patch("a", maxPods(dies)), apply.RolledBack, 1, "")
		}

		assert.Len(t, tree(n.stateDir+"/revisions"), 20)
		n.restart()
		n.runs(1, 100)
		assert.Equal(t, 19, strings.Count(n.history(), "rolled-back"))

		t.Log("A kubelet that only a dry run used is removed")
		n.do(func() { n.installed = "1.34.4" })
		n.expect(with(applyRequest(), "dry-run"), apply.Planned, 1, "")
		assert.Contains(t, fmt.Sprint(locked(n.machine, &n.kept)), "1.34.3")
		assert.NotContains(t, fmt.Sprint(locked(n.machine, &n.kept)), "1.34.4")
	})
}

// An agent that dies while it pins a kubelet leaves a partial copy, which no revision refers to.
func TestAStartRemovesTheKubeletsThatNoRevisionUses(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.do(func() { n.kept = nil })
		n.restart()
		n.do(func() { assert.NotEmpty(t, n.kept) })
	})
}

func TestANewRuleDoesNotStopTheLastGoodRevision(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		// This is what a release without the rule would have stored.
		text := standalone("extraConfig: {maxPods: 100, imageGCHighThresholdPercent: 101}")
		revisions := store.New(n.stateDir, configdir.Dir{Path: n.configDir, Disk: n.machine})
		n.stop()

		good, err := revisions.Read(1)
		require.NoError(t, err)

		good.Layers[0].Data = []byte(text)
		require.NoError(t, revisions.Record(good))
		n.write("config.yaml", text)

		n.reboot()
		n.runs(1, 100)

		warnings := kit.Get[*runtime.ControllerStatus](n.Runtime, "k8s.KubeletSpecController").TypedSpec().Warnings
		require.Len(t, warnings, 1)
		assert.Regexp(t, "imageGCHighThresholdPercent: .* the next change must correct it", warnings[0])

		n.expect(patch("a", maxPods(2)), apply.Refused, 1, "imageGCHighThresholdPercent")
		n.expect(replace(maxPods(dies)), apply.RolledBack, 1, "unlucky")
		n.runs(1, 100)
		n.expect(replace(maxPods(2)), apply.Applied, 3, "")
	})
}
