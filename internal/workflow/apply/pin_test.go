package apply_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/workflow/apply"
)

func (n *node) version() string { return n.kubelet().launch.Spec.Version }

func (n *node) install(version string) { n.do(func() { n.installed = version }) }

func undo() apply.Request { return apply.Request{Cause: apply.Rollback} }

func TestARolledBackKubeletStaysOutUntilItIsAskedFor(t *testing.T) {
	failing := func() apply.Request { return replace(maxPods(dies)) }

	for name, rollBack := range map[string]func(*node){
		"failed":      func(n *node) { n.expect(failing(), apply.RolledBack, 1, "") },
		"rollback":    func(n *node) { n.ask(applyRequest()); n.expect(undo(), apply.Applied, 3, "") },
		"cancelled":   func(n *node) { n.ask(with(applyRequest(), "try")); n.expect(undo(), apply.Applied, 1, "") },
		"unconfirmed": func(n *node) { n.ask(with(applyRequest(), "try")); n.Advance(time.Hour) },
		"interrupted": func(n *node) { n.submit(applyRequest()); n.Advance(time.Second); n.restart() },
		"also staged": func(n *node) {
			n.expect(with(applyRequest(), "stage"), apply.Staged, 1, "")

			file := failing()
			file.Config.KeepPatches = true
			n.expect(file, apply.RolledBack, 1, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			started(t, func(t *testing.T, n *node) {
				n.install("1.34.4")
				rollBack(n)
				checkThatTheKubeletStays(t, n)

				require.Equal(t, apply.Applied, n.ask(with(applyRequest(), "upgrade-kubelet")).Outcome)
				assert.Equal(t, "1.34.4", n.version())

				// Neither kubelet counts as rolled back now.
				for _, version := range []string{"1.34.3", "1.34.4"} {
					n.install(version)
					n.ask(applyRequest())
					assert.Equal(t, version, n.version())
				}
			})
		})
	}
}

func checkThatTheKubeletStays(t *testing.T, n *node) {
	const remedy = "so the node keeps 1.34.3; run `keelson apply --upgrade-kubelet`"

	for i, step := range []func(){
		n.reboot,
		n.restart,
		func() { assert.Contains(t, strings.Join(n.ask(applyRequest()).Warnings, ""), remedy) },
		func() { n.ask(replace(maxPods(50))) },
		func() { n.ask(patch("a", maxPods(51))) },
		func() { n.write("patches/a.yaml", maxPods(52)); n.ask(reload()) },
		func() { n.write("patches/a.yaml", maxPods(53)); n.ask(applyRequest()) },
		func() { n.ask(with(replace(maxPods(54)), "stage")); n.reboot() },
	} {
		step()
		require.Equal(t, "1.34.3", n.version(), "step %d", i)
	}

	assert.Equal(t, 54, n.podLimit())

	_, warning := n.loop.Drift(t.Context())
	assert.Contains(t, warning, "is version 1.34.4, which was rolled back")
	assert.Contains(t, warning, remedy)
}

func TestANodePatchKeepsTheKubeletAfterARollback(t *testing.T) {
	inFleet(t, func(t *testing.T, n *node) {
		n.install("1.34.4")
		n.expect(applyRequest(), apply.Applied, 2, "")
		n.expect(undo(), apply.Applied, 3, "")
		n.expect(fromCluster("a", maxPods(2)), apply.Applied, 4, "")
		assert.Equal(t, "1.34.3", n.version())
	})
}

func TestARolledBackKubeletOutlastsTheHistory(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.install("1.34.4")
		n.expect(replace(maxPods(dies)), apply.RolledBack, 1, "")

		for i := range 22 {
			n.ask(patch("a", fmt.Sprintf("machine: {nodeAnnotations: {example.com/a: v%d}}", i)))
		}

		n.restart()
		require.NotContains(t, n.history(), "rolled")
		n.expect(applyRequest(), apply.Unchanged, 24, "")
	})
}

func TestApplyUsesAnotherKubeletAfterARollback(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.install("1.34.4")
		n.expect(replace(maxPods(dies)), apply.RolledBack, 1, "")
		n.install("1.34.5")

		keep := applyRequest()
		keep.KeepKubelet = true
		n.expect(keep, apply.Unchanged, 1, "")
		n.expect(applyRequest(), apply.Applied, 3, "")
		assert.Equal(t, "1.34.5", n.version())
	})
}

func TestARolledBackKubeletCanBeStaged(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.install("1.34.4")
		n.expect(replace(maxPods(dies)), apply.RolledBack, 1, "")
		n.expect(with(applyRequest(), "stage", "upgrade-kubelet"), apply.Staged, 1, "")
		n.reboot()
		assert.Equal(t, "1.34.4", n.version())
	})
}
