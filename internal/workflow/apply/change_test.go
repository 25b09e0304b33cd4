package apply_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestRevisionsAreNumberedAndSurviveARestart(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.expect(reload(), apply.Unchanged, 1, "")

		n.write("patches/a.yaml", maxPods(2))
		assert.Contains(t, n.drift(), "differ from the active revision (a.yaml)")

		began := time.Now()

		n.expect(reload(), apply.Applied, 2, "")
		assert.InDelta(t, 10, time.Since(began).Seconds(), 0.1, "the default probation")

		t.Log("A change that restarts nothing skips kubelet validation and probation")

		began = time.Now()

		n.write("patches/a.yaml", maxPods(2)+" # a comment")
		n.expect(reload(), apply.Applied, 3, "")
		assert.Zero(t, time.Since(began))
		assert.Equal(t, 2, locked(n.machine, &n.validations))

		n.restart()
		assert.Equal(t, 2, n.runs(3, 2))
		assert.Equal(t, "superseded superseded active", n.history())
		assert.Equal(t, "ConfigApplied ConfigApplied", n.takeCluster())
	})
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	for text, message := range map[string]string{
		maxPods(-1):                     "config.yaml:4:28: machine.kubelet.extraConfig.maxPods: ",
		"machine: [":                    "config.yaml:1:11: not valid YAML",
		"machine: {}":                   "cluster.controlPlane.endpoint: this is needed",
		maxPods(-1) + "\n    imge: k8s": "maxPods: must",
		standalone("nodeIP: {validSubnets: [10.0.0.0/8]}"): "config.yaml:4:14: machine.kubelet.nodeIP.validSubnets: no address can be used as the node IP: the host has 192.0.2.10/24",
		maxPods(7): "config.yaml:4:28: machine.kubelet.extraConfig.maxPods: unlucky",
	} {
		started(t, func(t *testing.T, n *node) {
			n.do(func() {
				n.refuses = kubelet.Findings{{Path: []string{"machine", "kubelet", "extraConfig", "maxPods"}, Message: "unlucky"}}
			})

			before := []any{tree(n.configDir), tree(n.stateDir), tree(n.root)}

			n.expect(replace(text), apply.Refused, 1, message)
			assert.Equal(t, before, []any{tree(n.configDir), tree(n.stateDir), tree(n.root)})
			n.status(runtime.ControllerReady, "")

			n.write("config.yaml", text)
			n.expect(reload(), apply.Refused, 1, message)
			kit.AssertVersions[*config.MachineConfig](n.Runtime, config.MachineConfigID, 1)

			n.restart()
			assert.Equal(t, 1, n.runs(1, 100))
			n.status(runtime.ControllerInvalid, message)

			n.write("config.yaml", maxPods(100))
			n.expect(reload(), apply.Unchanged, 1, "")
			n.status(runtime.ControllerReady, "")
		})
	}
}

func TestAFirstConfigWaitsForMissingPrerequisites(t *testing.T) {
	fresh(t, func(t *testing.T, n *node) {
		n.installed = ""
		n.start()
		n.status(runtime.ControllerWaiting, "waiting for "+n.configDir+"/config.yaml")

		n.write("config.yaml", maxPods(1))
		n.expect(reload(), apply.Pending, 0, "waiting for a kubelet")
		assert.NotEmpty(t, kit.Get[*k8s.KubeletSpec](n.Runtime, k8s.KubeletSpecID).TypedSpec().Awaits)
		assert.Equal(t, "waiting for a kubelet", kit.Get[*config.Revision](n.Runtime, "1").TypedSpec().Progress)

		n.expect(with(patch("a", maxPods(2)), "dry-run"), apply.Refused, 0, "the change needs a kubelet")
		n.write("config.yaml", "half saved: [")
		n.Advance(time.Minute)
		n.do(func() { n.installed = "1.34.3" })
		n.Advance(time.Second)
		n.runs(1, 1)
	})

	fresh(t, func(t *testing.T, n *node) {
		n.installed = ""
		n.start()
		n.expect(replace(maxPods(1), "a.yaml", maxPods(2)), apply.Pending, 0, "waiting for a kubelet")
		assert.Len(t, tree(n.configDir), 2, "so that it survives a restart")

		n.stop()
		n.installed = "1.34.3"
		n.restart()
		n.runs(1, 2)
	})

	fresh(t, func(_ *testing.T, n *node) {
		n.write("config.yaml", standalone("nodeIP: {validSubnets: [10.0.0.0/8]}"))
		n.start()
		kit.AssertStatus(n.Runtime, "k8s.NodeIPController", runtime.ControllerWaiting, "waiting for an address")
	})
}

func TestAFailedHostCheckPostponesAFirstConfigAndRefusesALaterOne(t *testing.T) {
	fresh(t, func(_ *testing.T, n *node) {
		swap := kubelet.Findings{{Message: "swap is on"}}
		n.hostFindings = swap
		n.write("config.yaml", maxPods(1))

		n.start()
		n.status(runtime.ControllerInvalid, "swap is on")
		n.do(func() { n.hostFindings = nil })
		n.Advance(time.Second)
		n.runs(1, 1)

		n.do(func() { n.hostFindings = swap })
		n.write("config.yaml", maxPods(2))
		n.expect(reload(), apply.Refused, 1, "swap is on")
	})
}

func TestARefusedConfigIsNotAppliedDuringABoot(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.write("config.yaml", standalone("nodeIP: {validSubnets: [10.0.0.0/8]}"))
		n.do(func() { n.addresses = nil })

		n.start()
		n.do(func() { n.addresses = []string{"192.0.2.10/24"} })
		n.Advance(time.Minute)
		assert.Equal(t, 1, n.kubelet().info.PID)
		assert.NoFileExists(t, n.stateDir+"/revisions/000002.json")
	})
}

func TestOnlyAnUnattendedChangeIsPostponed(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		const absent = "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, runtimeEndpoint: /absent}"

		n.expect(patch("host", absent), apply.Refused, 1, "the change needs containerd at unix:///absent")
		assert.Equal(t, "active", n.history())

		n.write("patches/host.yaml", absent)
		n.expect(reload(), apply.Pending, 1, "waiting for containerd at unix:///absent")
		assert.Equal(t, "active preparing", n.history())

		n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
		n.Advance(time.Minute)
		assert.Equal(t, "superseded active", n.history())
	})
}

func TestANewAPIServerIsCheckedFirst(t *testing.T) {
	started(t, func(_ *testing.T, n *node) {
		cluster := fmt.Sprintf("cluster: {controlPlane: {endpoint: 'https://api:6443'}, ca: {crt: %q}", testpki.NewCA("ca").PEM)
		n.expect(replace(cluster+"}"), apply.Refused, 1, "it needs a bootstrap token")

		n.do(func() { n.unreachable = kubelet.Findings{{Message: "api:6443 cannot be reached"}} })
		n.expect(replace(cluster+", token: abcdef.0123456789abcdef}"), apply.Refused, 1, "api:6443 cannot be reached")
	})
}

func TestOnlyApplyUsesANewlyInstalledKubelet(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		version := func() string { return n.kubelet().launch.Spec.Version }

		n.do(func() { n.installed = "1.34.4" })
		n.expect(patch("a", maxPods(2)), apply.Applied, 2, "")
		assert.Equal(t, "1.34.3", version())

		_, pending := n.loop.Drift(t.Context())
		assert.Contains(t, pending, "the kubelet on PATH has been replaced")

		n.expect(applyRequest(), apply.Applied, 3, "")
		assert.Equal(t, "1.34.4", version())

		n.do(func() { n.installed = "1.34.13" })
		n.expect(applyRequest(), apply.RolledBack, 3, "unlucky")
		assert.Equal(t, "1.34.4", version())

		n.expect(apply.Request{Cause: apply.Rollback}, apply.Applied, 5, "")
		assert.Equal(t, "1.34.3", version())
	})
}

func TestARequestInterruptsAStuckPull(t *testing.T) {
	fresh(t, func(t *testing.T, n *node) {
		n.installed = "slow"
		n.write("config.yaml", maxPods(1))
		n.start()
		assert.Equal(t, "pulling", kit.Get[*config.Revision](n.Runtime, "1").TypedSpec().Progress)

		n.do(func() { n.installed = "1.34.3" })
		n.write("config.yaml", maxPods(2))
		n.expect(applyRequest(), apply.Applied, 2, "")
		n.Advance(time.Minute)
		assert.Equal(t, "active", n.history())
	})
}

func TestOperatorCommandsAndChangesExcludeEachOther(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		send := func(command service.Command) error { return n.supervisor.Send(t.Context(), command) }

		require.NoError(t, send(service.Pause))
		n.write("config.yaml", maxPods(2))
		n.expect(applyRequest(), apply.Refused, 1, "keelson resume")
		n.restart()
		assert.Equal(t, 1, n.kubelet().info.PID)

		require.NoError(t, send(service.Resume))
		require.NoError(t, send(service.Stop))
		n.Settle()
		n.expect(applyRequest(), apply.Refused, 1, "keelson service start")
		require.NoError(t, send(service.Start))

		events := n.submit(applyRequest())
		n.Advance(time.Second)
		n.status(runtime.ControllerWaiting, "revision 2 to pass its probation")

		for _, command := range []service.Command{service.Pause, service.Stop, service.Restart} {
			require.ErrorContains(t, send(command), "revision 2 is on probation")
		}

		assert.Equal(t, apply.Applied, outcomeOf(events).Outcome)
		require.NoError(t, send(service.Restart))
	})
}

func TestDisruptingPodsNeedsADrainOrForce(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.do(func() { n.running = []cri.Pod{{Name: "a/b"}} })
		n.Set(k8s.NewPodStatus("a/c", k8s.PodStatusSpec{Phase: "Running"}), k8s.NewPodStatus("a/done", k8s.PodStatusSpec{Phase: "Succeeded"}))

		few := patch("a", maxPods(1))
		n.expect(few, apply.Refused, 1, "a.yaml:4:28: machine.kubelet.extraConfig.maxPods: this leaves room for 1 of 2 pods, so the kubelet would fail 1 of these: a/b, a/c; use --drain")
		n.expect(with(few, "drain", "dry-run"), apply.Planned, 1, "")
		assert.Equal(t, "ConfigRefused", n.takeCluster())

		n.do(func() { n.drainErr = os.ErrDeadlineExceeded })
		n.expect(with(few, "drain"), apply.Refused, 1, "drain the node")
		assert.Equal(t, "hold drain release ConfigRefused", n.takeCluster())
		assert.Equal(t, 1, n.runs(1, 100))

		n.do(func() { n.drainErr = nil })
		n.expect(with(few, "drain"), apply.Applied, 2, "")
		assert.Equal(t, "hold drain release ConfigApplied", n.takeCluster())

		got := n.expect(with(patch("a", "machine: {network: {hostname: other}}"), "force"), apply.Applied, 3, "")
		assert.Contains(t, fmt.Sprint(got.Warnings), "kills every pod: a/b, a/c")
		assert.Equal(t, "ConfigApplied", n.takeCluster())

		n.expect(with(patch("b", "# restarts nothing"), "drain"), apply.Applied, 4, "")
		assert.Equal(t, "ConfigApplied", n.takeCluster())
	})
}

func TestAPostponedEditCanBeWithdrawn(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		require.NoError(t, n.supervisor.Send(t.Context(), service.Stop))
		n.Settle()
		n.write("config.yaml", maxPods(2))
		n.expect(reload(), apply.Pending, 1, "")
		n.expect(with(replace(maxPods(100)), "overwrite"), apply.Unchanged, 1, "")
		require.NoError(t, n.supervisor.Send(t.Context(), service.Start))
		n.Advance(time.Minute)
		assert.Equal(t, 100, n.podLimit(), n.drift())
	})
}

func TestTheStatusDropsAPostponedChangeThatWasReplaced(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		require.NoError(t, n.supervisor.Send(t.Context(), service.Stop))
		n.Settle()
		n.write("config.yaml", maxPods(2))
		n.expect(reload(), apply.Pending, 1, "")
		n.expect(patch("a", "# quiet"), apply.Applied, 2, "")
		require.NoError(t, n.supervisor.Send(t.Context(), service.Start))
		n.Advance(time.Hour)
		n.runs(2, 100)
		assert.NotContains(t, kit.Get[*runtime.ControllerStatus](n.Runtime, apply.Name).TypedSpec().Message, "service start")
	})
}

func TestANodeWithNoWorkingRevisionIsDrainedToo(t *testing.T) {
	fresh(t, func(t *testing.T, n *node) {
		n.write("config.yaml", maxPods(100))
		n.start()
		n.Advance(time.Second)
		n.do(func() { n.running = []cri.Pod{{Name: "default/a"}, {Name: "default/b"}} })
		n.kubelet().end(1)
		n.Advance(time.Second)
		n.expect(patch("a", maxPods(1)), apply.Refused, 1, "default/a")
		got := n.ask(with(patch("a", maxPods(1)), "drain"))
		assert.Contains(t, n.takeCluster(), "drain", "%s %q", got.Outcome, got.Warnings)
	})
}

func TestADryRunAgreesWithTheChange(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		require.NoError(t, n.supervisor.Send(t.Context(), service.Stop))
		n.Settle()
		n.expect(patch("a", maxPods(2)), apply.Refused, 1, "stopped")
		assert.Equal(t, apply.Refused, n.ask(with(patch("a", maxPods(2)), "dry-run")).Outcome)
	})
}

func TestAStoppingAgentDoesNotReportARefusal(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		events := n.submit(patch("a", maxPods(2)))
		n.Advance(3 * time.Second)
		n.kill()
		got := outcomeOf(events)
		assert.False(t, got.Outcome == apply.Refused && n.podLimit() == 2, "refused, and the new kubelet runs")
	})
}
