package change_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/change"
	"github.com/keelson-project/keelson/internal/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/reconcile"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// node is a config and a state directory on a made-up host, with a made-up kubelet.
type node struct {
	sync.Mutex

	tb                  testing.TB
	configDir, stateDir string
	// installed is the kubelet's version, or "" if there is none. Pinning "slow" never ends.
	installed               string
	refuses                 kubelet.Findings
	obstacles               kubelet.Findings
	vetted                  int
	kept                    []config.Pin
	paused, hasRun, booting bool
	lacks                   error

	*change.Loop
	stop func()
}

func newNode(tb testing.TB) *node {
	return &node{tb: tb, configDir: tb.TempDir(), stateDir: tb.TempDir(), installed: "1.34.3"}
}

func (n *node) do(change func()) {
	n.Lock()
	defer n.Unlock()

	change()
}

func (*node) Hostname() (host.HostnameSpec, error) { return host.HostnameSpec{Hostname: "node"}, nil }

func (n *node) Addresses(context.Context, string) (addresses []host.Address, _ error) {
	n.do(func() {
		if !n.booting {
			addresses = []host.Address{{Prefix: netip.MustParsePrefix("192.0.2.10/24"), Link: "eth0"}}
		}
	})

	return addresses, nil
}

func (n *node) Environment(_ context.Context, endpoint string) plan.Environment {
	return plan.Environment{RuntimeUnseen: endpoint == "unix:///absent"}
}

func (n *node) Paused() (paused bool) {
	n.do(func() { paused = n.paused })

	return paused
}

func (n *node) HasRun() (hasRun bool) {
	n.do(func() { hasRun = n.hasRun })

	return hasRun
}

func (n *node) Admit(context.Context, *launch.Launch) (err error) {
	n.do(func() { err = n.lacks })

	return err
}

func (*node) AddressesInUse() []netip.Addr { return nil }

func (n *node) Pin(ctx context.Context, _ *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error) {
	var installed string

	switch n.do(func() { installed = n.installed }); {
	case current.Source != "":
		return current, nil
	case installed == "":
		return config.Pin{}, reconcile.Waiting("a kubelet")
	case installed == "slow":
		progress("pulling")
		<-ctx.Done()

		return config.Pin{}, ctx.Err()
	default:
		return config.Pin{Source: "/kubelet", Version: installed}, nil
	}
}

func (n *node) Superseded(_ context.Context, pin config.Pin) (superseded bool) {
	n.do(func() { superseded = pin.Version != n.installed })

	return superseded
}

func (n *node) Vet(context.Context, kubelet.Inputs, k8s.KubeletSpecSpec) (findings kubelet.Findings, _ error) {
	n.do(func() { findings, n.vetted = n.refuses, n.vetted+1 })

	return findings, nil
}

func (n *node) Prune(_ context.Context, keep []config.Pin) error {
	n.do(func() { n.kept = keep })

	return nil
}

func (n *node) write(name, text string) {
	require.NoError(n.tb, os.MkdirAll(filepath.Dir(filepath.Join(n.configDir, name)), 0o700))
	require.NoError(n.tb, os.WriteFile(filepath.Join(n.configDir, name), []byte(text), 0o600))
}

func standalone(settings string) string {
	return "machine:\n  kubelet:\n    skipNodeRegistration: true\n    " + settings
}

func maxPods(n int) string { return standalone(fmt.Sprintf("extraConfig: {maxPods: %d}", n)) }

func (n *node) runOn(st state.State) {
	if n.stop != nil {
		n.stop()
	}

	ctx, cancel := context.WithCancel(n.tb.Context())
	loop := change.New(change.Edges{
		ConfigDir: n.configDir, StateDir: n.stateDir, State: st, Host: n, Kubelets: n, Logger: zap.NewNop(),
		Obstacles: func(k8s.KubeletSpecSpec, string) (found kubelet.Findings) {
			n.do(func() { found = n.obstacles })
			return found
		},
		Supervisor: n,
	})

	var running sync.WaitGroup

	running.Go(func() { assert.NoError(n.tb, loop.Run(ctx)) })
	n.Loop, n.stop = loop, func() { cancel(); running.Wait() }
	n.tb.Cleanup(n.stop)
}

// start is a start of the agent, with the real pipeline behind the loop.
func (n *node) start() *kit.Runtime {
	var facts kit.Facts

	if n.booting {
		facts.Addresses = []host.Address{}
	}

	r := kit.StartPipeline(n.tb, facts).Runtime
	n.runOn(r.State())
	r.Settle()

	return r
}

func (n *node) request(cause change.Cause) (last change.Event) {
	events, err := n.Request(n.tb.Context(), cause)
	require.NoError(n.tb, err)

	for last = range events {
		if last.Outcome != change.InProgress {
			break
		}
	}

	return last
}

func (n *node) expect(cause change.Cause, outcome change.Outcome, revision int, says string) {
	n.tb.Helper()

	got := n.request(cause)
	assert.Equal(n.tb, fmt.Sprint(outcome, revision), fmt.Sprint(got.Outcome, got.Revision), got.Message)
	assert.Contains(n.tb, got.Message, says)
	synctest.Wait()
}

func assertRuns(t *testing.T, r *kit.Runtime, revision, pods int) {
	t.Helper()

	spec := kit.Get[*k8s.KubeletSpec](r, k8s.KubeletSpecID)
	assert.EqualValues(t, revision, reconcile.RevisionOf(spec))
	assert.Contains(t, spec.TypedSpec().Config, fmt.Sprintf(`"maxPods":%d,`, pods))
}

func started(t *testing.T, test func(*testing.T, *node, *kit.Runtime)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.write("config.yaml", maxPods(1))

		r := n.start()
		n.do(func() { n.hasRun = true })
		test(t, n, r)
	})
}

func TestRevisionsAreNumberedAndOutlastTheAgent(t *testing.T) {
	started(t, func(t *testing.T, n *node, r *kit.Runtime) {
		assertRuns(t, r, 1, 1)
		n.expect(change.Reload, change.Unchanged, 1, "")

		n.write("patches/a.yaml", maxPods(2))
		files, _ := n.Drift(t.Context())
		assert.Contains(t, files, "differ from the active revision")
		n.expect(change.Reload, change.Applied, 2, "")

		n.write("patches/a.yaml", maxPods(2)+" # a comment")
		n.expect(change.Reload, change.Applied, 3, "")
		assert.Equal(t, 2, n.vetted, "the same spec is not vetted again")

		r = n.start()
		assertRuns(t, r, 3, 2)
		assert.Equal(t, config.RevisionSuperseded, kit.Get[*config.Revision](r, "2").TypedSpec().State)
		assert.Equal(t, config.RevisionActive, kit.Get[*config.Revision](r, "3").TypedSpec().State)
		kit.AssertAbsent[*config.Revision](r, "4")
	})
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	for text, says := range map[string]string{
		maxPods(-1):                     "config.yaml:4:28: machine.kubelet.extraConfig.maxPods: ",
		"machine: [":                    "config.yaml:1:11: not valid YAML",
		"machine: {}":                   "cluster.controlPlane.endpoint: this is needed",
		maxPods(-1) + "\n    imge: k8s": "maxPods: must",
		standalone("nodeIP: {validSubnets: [10.0.0.0/8]}"): "config.yaml:4:14: machine.kubelet.nodeIP.validSubnets: no address can be the node's: the host has 192.0.2.10/24",
		maxPods(7): "config.yaml:4:28: machine.kubelet.extraConfig.maxPods: unlucky",
	} {
		started(t, func(t *testing.T, n *node, r *kit.Runtime) {
			n.do(func() {
				n.refuses = kubelet.Findings{{Path: []string{"machine", "kubelet", "extraConfig", "maxPods"}, Message: "unlucky"}}
			})
			n.write("config.yaml", text)
			n.expect(change.Reload, change.Refused, 1, says)
			kit.AssertVersions[*config.MachineConfig](r, config.MachineConfigID, 1)
			assert.NoFileExists(t, n.stateDir+"/revisions/000002.json")

			// At the next start, the last good revision runs.
			r = n.start()
			assertRuns(t, r, 1, 1)
			kit.AssertStatus(r, change.Name, runtime.ControllerInvalid, says)

			n.write("config.yaml", maxPods(1))
			n.expect(change.Reload, change.Unchanged, 1, "")
			kit.AssertStatus(r, change.Name, runtime.ControllerReady, "")
		})
	}
}

func TestAFirstConfigWaitsForWhatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.installed = ""
		r := n.start()
		kit.AssertStatus(r, change.Name, runtime.ControllerWaiting, "waiting for "+n.configDir+"/config.yaml")

		n.write("config.yaml", maxPods(1))
		n.expect(change.Reload, change.Pending, 0, "waiting for a kubelet")
		assert.NotEmpty(t, kit.Get[*k8s.KubeletSpec](r, k8s.KubeletSpecID).TypedSpec().Awaits)
		assert.Equal(t, "waiting for a kubelet", kit.Get[*config.Revision](r, "1").TypedSpec().Progress)

		n.write("config.yaml", "half saved: [")
		r.Advance(time.Hour)
		n.do(func() { n.installed = "1.34.3" })
		r.Advance(time.Second)
		assertRuns(t, r, 1, 1)
		assert.Empty(t, kit.Get[*k8s.KubeletSpec](r, k8s.KubeletSpecID).TypedSpec().Awaits)
	})

	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.write("config.yaml", standalone("nodeIP: {validSubnets: [10.0.0.0/8]}"))
		kit.AssertStatus(n.start(), "k8s.NodeIPController", runtime.ControllerWaiting, "waiting for an address")
	})
}

func TestAnObstacleOnTheHostIsAwaitedAtFirstAndRefusedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, swap := newNode(t), kubelet.Findings{{Message: "swap is on"}}
		n.obstacles = swap
		n.write("config.yaml", maxPods(1))

		r := n.start()
		kit.AssertStatus(r, change.Name, runtime.ControllerInvalid, "swap is on")
		n.do(func() { n.obstacles = nil })
		r.Advance(time.Second)
		assertRuns(t, r, 1, 1)

		n.do(func() { n.obstacles, n.hasRun = swap, true })
		n.write("config.yaml", maxPods(2))
		n.expect(change.Reload, change.Refused, 1, "swap is on")
	})
}

func TestWhatWasRefusedDoesNotSlipInDuringABoot(t *testing.T) {
	started(t, func(t *testing.T, n *node, _ *kit.Runtime) {
		n.write("config.yaml", standalone("nodeIP: {validSubnets: [10.0.0.0/8]}"))
		n.do(func() { n.booting = true })

		r := n.start()
		n.do(func() { n.booting = false })
		r.Advance(time.Minute)
		kit.AssertStatus(r, change.Name, runtime.ControllerInvalid, "no address can be")
		assert.NoFileExists(t, n.stateDir+"/revisions/000002.json")
	})
}

func TestARevisionThatCouldNotStartIsNotRecorded(t *testing.T) {
	started(t, func(_ *testing.T, n *node, _ *kit.Runtime) {
		n.write("patches/host.yaml", "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, runtimeEndpoint: /absent}")
		n.expect(change.Apply, change.Pending, 1, "waiting for containerd at unix:///absent")

		n.do(func() { n.lacks = errors.New("a bootstrap token") })
		n.write("patches/host.yaml", "machine: {network: {hostname: other}}")
		n.expect(change.Apply, change.Refused, 1, "it needs a bootstrap token")
	})
}

func TestTheDirectoryComesBeforeAnOlderRevisionWhenTheNewestIsDamaged(t *testing.T) {
	started(t, func(t *testing.T, n *node, _ *kit.Runtime) {
		n.write("config.yaml", maxPods(2))
		n.expect(change.Reload, change.Applied, 2, "")
		require.NoError(t, os.Truncate(n.stateDir+"/revisions/000002.json", 10))

		r := n.start()
		assertRuns(t, r, 3, 2)
		kit.AssertVersions[*config.MachineConfig](r, config.MachineConfigID, 1)
	})
}

func TestOnlyApplyTakesAReplacedKubelet(t *testing.T) {
	started(t, func(t *testing.T, n *node, r *kit.Runtime) {
		n.do(func() { n.installed = "1.34.4" })
		n.write("config.yaml", maxPods(2))
		n.expect(change.Reload, change.Applied, 2, "")
		assert.Equal(t, "1.34.3", kit.Get[*k8s.KubeletSpec](r, k8s.KubeletSpecID).TypedSpec().Version)

		_, pending := n.Drift(t.Context())
		assert.Contains(t, pending, "/kubelet has been replaced")

		n.expect(change.Apply, change.Applied, 3, "")
		assert.Equal(t, "1.34.4", kit.Get[*k8s.KubeletSpec](r, k8s.KubeletSpecID).TypedSpec().Version)
	})
}

func TestAChangeThatIsStuckGivesWayToTheNext(t *testing.T) {
	started(t, func(t *testing.T, n *node, r *kit.Runtime) {
		n.do(func() { n.installed = "slow" })

		stuck, err := n.Request(t.Context(), change.Apply)
		require.NoError(t, err)
		assert.Equal(t, "pulling", (<-stuck).Message)
		assert.Equal(t, "pulling", kit.Get[*config.Revision](r, "2").TypedSpec().Progress)

		n.expect(change.Reload, change.Unchanged, 1, "")
		assert.Equal(t, change.Refused, (<-stuck).Outcome)
		kit.AssertAbsent[*config.Revision](r, "2")
	})
}

func TestARevisionThatCannotBeStoredIsNotActivated(t *testing.T) {
	started(t, func(t *testing.T, n *node, r *kit.Runtime) {
		obstacle := n.stateDir + "/revisions/.000002.json.new"
		require.NoError(t, os.MkdirAll(obstacle+"/in-the-way", 0o700))

		n.write("config.yaml", maxPods(2))
		n.expect(change.Reload, change.Pending, 1, "record the revision")
		assertRuns(t, r, 1, 1)

		require.NoError(t, os.RemoveAll(obstacle))
		r.Advance(time.Minute)
		assertRuns(t, r, 2, 2)
	})
}

func TestADamagedRevisionIsSkippedAndTheHistoryIsBounded(t *testing.T) {
	started(t, func(t *testing.T, n *node, _ *kit.Runtime) {
		for i := 2; i <= 25; i++ {
			n.write("config.yaml", maxPods(i))
			n.expect(change.Reload, change.Applied, i, "")
		}

		stored, err := os.ReadDir(n.stateDir + "/revisions")
		require.NoError(t, errors.Join(err, os.Truncate(n.stateDir+"/revisions/000025.json", 10), os.Remove(n.configDir+"/config.yaml")))
		assert.Len(t, stored, 20)
		assert.Len(t, n.kept, 20)

		r := n.start()
		assertRuns(t, r, 24, 24)
		assert.Contains(t, kit.Get[*runtime.ControllerStatus](r, change.Name).TypedSpec().Warnings[0], "000025.json is damaged")

		n.write("config.yaml", maxPods(1))
		n.expect(change.Reload, change.Applied, 26, "")
	})
}

func TestAPausedNodeRefusesChanges(t *testing.T) {
	started(t, func(t *testing.T, n *node, r *kit.Runtime) {
		n.do(func() { n.paused = true })
		n.write("config.yaml", maxPods(2))
		n.expect(change.Apply, change.Refused, 1, "keelson resume")
		assertRuns(t, r, 1, 1)
		assertRuns(t, n.start(), 1, 1)
	})
}
