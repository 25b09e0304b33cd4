package apply_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/workflow/apply"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestAStagedChangeWaitsForApplyOrBoot(t *testing.T) {
	for name, activate := range map[string]func(*node){"apply": func(n *node) { n.expect(applyRequest(), apply.Applied, 3, "") }, "boot": (*node).reboot} {
		t.Run(name, func(t *testing.T) {
			started(t, func(t *testing.T, n *node) {
				n.do(func() { n.installed = "1.34.4" })
				n.expect(with(patch("a", maxPods(-1)), "stage"), apply.Refused, 1, "maxPods")
				n.expect(with(replace(maxPods(100), "a", maxPods(2)), "stage"), apply.Staged, 1, "")
				n.expect(with(patch("b", "# too"), "stage"), apply.Staged, 1, "")
				assert.Contains(t, n.drift(), "a staged change of a.yaml, b.yaml")

				n.restart()
				n.write("patches/hand.yaml", "# by hand")
				n.expect(reload(), apply.Applied, 2, "")
				assert.Equal(t, 1, n.runs(2, 100))

				activate(n)
				n.runs(3, 2)
				assert.Equal(t, "1.34.4", n.kubelet().launch.Spec.Version)
				assert.Empty(t, n.drift())
				assert.NoFileExists(t, n.stateDir+"/staged.json")
			})
		})
	}
}

func TestAStagedChangeCanBeUndone(t *testing.T) {
	for _, undo := range []apply.Request{replace(maxPods(100)), {Cause: apply.Patch, Patch: apply.PatchFile{Name: "a", Delete: true}}} {
		started(t, func(t *testing.T, n *node) {
			n.expect(with(patch("a", maxPods(2)), "stage"), apply.Staged, 1, "")
			n.expect(undo, apply.Unchanged, 1, "")
			assert.Empty(t, n.drift())
			n.reboot()
			n.runs(1, 100)
		})
	}
}

func TestAChangeThatWasRolledBackCanBeStaged(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(with(patch("a", maxPods(2)), "try"), apply.Unconfirmed, 2, "")
		n.expect(apply.Request{Cause: apply.Rollback}, apply.Applied, 1, "")
		n.expect(with(patch("a", maxPods(2)), "stage"), apply.Staged, 1, "")
		n.reboot()
		assert.Equal(t, 2, n.podLimit(), kit.Get[*runtime.ControllerStatus](n.Runtime, apply.Name).TypedSpec().Message)
	})
}

func TestAStagedBaseCanBeUndone(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		file := func(pods int) apply.Request {
			r := replace(maxPods(pods))
			r.Config.KeepPatches = true

			return r
		}

		n.expect(with(file(2), "stage"), apply.Staged, 1, "")
		n.expect(file(100), apply.Unchanged, 1, "")
		n.reboot()
		assert.Equal(t, 100, n.podLimit())
	})
}

func TestApplyUsesAStagedKubelet(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.do(func() { n.installed = "1.34.4" })
		n.expect(applyRequest(), apply.Applied, 2, "")
		n.expect(with(apply.Request{Cause: apply.Rollback}, "stage"), apply.Staged, 2, "")
		said := n.drift()
		got := n.ask(applyRequest())
		n.reboot()
		assert.Equal(t, "1.34.3", n.kubelet().launch.Spec.Version, "%s; apply: %s", said, got.Outcome)
	})
}

func TestAStagedKubeletGetsNoThirdTry(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.do(func() { n.installed = "1.34.4" })
		n.expect(with(applyRequest(), "stage"), apply.Staged, 1, "")

		for range 6 {
			n.stop()
			n.kubelet().end(0)
			n.put(n.root+"/proc/sys/kernel/random/boot_id", time.Now().String())
			n.start()
			n.Advance(5 * time.Second)
		}

		assert.LessOrEqual(t, strings.Count(n.history(), "rolled"), 2, n.history())
	})
}

func TestStagingDoesNotBringBackAnUnconfirmedEdit(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.write("patches/a.yaml", maxPods(2))
		n.expect(with(applyRequest(), "try"), apply.Unconfirmed, 2, "")
		n.Advance(6 * time.Minute)
		n.runs(1, 100)
		n.expect(with(patch("b", "# unrelated"), "stage"), apply.Staged, 1, "")
		n.reboot()
		assert.Equal(t, 100, n.podLimit())
	})
}

func TestAFailedEditDoesNotBlockAStagedChange(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.write("patches/z.yaml", maxPods(dies))
		n.expect(reload(), apply.RolledBack, 1, "")
		n.expect(with(patch("b", maxPods(2)), "stage"), apply.Staged, 1, "")
		n.reboot()
		assert.Equal(t, 2, n.podLimit(), n.history())
	})
}
