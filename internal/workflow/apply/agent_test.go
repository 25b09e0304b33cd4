package apply_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/controllers/configpatch"
	"github.com/keelson-project/keelson/internal/controllers/host"
	"github.com/keelson-project/keelson/internal/controllers/hostsettings"
	"github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/hostprep"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/test/fakehost"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// node runs the real loop, pipeline and supervisor on a fake machine.
type node struct {
	*machine
	*kit.Runtime

	root       string
	system     *fakehost.Host
	settings   *hostprep.Host
	loop       *apply.Loop
	supervisor *service.Supervisor
	// timeline outlasts the agents, and is never written to the disk.
	timeline *eventlog.Log
	// kill stops the loop at once; the cleanups stop the rest.
	kill     func()
	dead     func() bool
	cleanups []func()
}

type cleaner struct {
	testing.TB

	n *node
}

func (c cleaner) Cleanup(f func()) { c.n.cleanups = append(c.n.cleanups, f) }

func newNode(tb testing.TB) *node {
	n := &node{machine: newMachine(tb), root: tb.TempDir(), system: fakehost.New(tb), timeline: eventlog.Open(tb.TempDir(), strings.Clone)}
	tb.Cleanup(n.stop)

	return n
}

func (n *node) stop() {
	for _, cleanup := range slices.Backward(n.cleanups) {
		cleanup()
	}

	n.cleanups = nil
}

func (n *node) newSupervisor() {
	var err error

	n.supervisor, err = service.New(service.Deps{Runner: n.machine, Probes: n.machine, Files: files.Tree{Root: n.root}, StateDir: n.stateDir, Timeline: n.timeline})
	require.NoError(n.tb, err)

	n.settings = n.system.Agent(n.stateDir)
}

func (n *node) runLoop(st state.State) {
	ctx, cancel := context.WithCancel(clock.WithSlowdown(context.WithoutCancel(n.tb.Context()), func() int { return locked(n.machine, &n.slowdown) }))
	loop := apply.New(apply.Deps{
		ConfigDir: n.configDir, StateDir: n.stateDir, State: st, Logger: zap.NewNop().WithOptions(zap.Development()), Supervisor: n.supervisor,
		Disk: n.machine, Host: n.machine, HostChecker: n.machine, NodeChecker: n.machine, Kubelets: n.machine, Cluster: n.machine, ProbeRegistry: n.probeRegistry,
		HostSettings: n.settings, Timeline: n.timeline, Redact: strings.NewReplacer("hunter2", "***").Replace,
	})
	n.loop, n.kill, n.dead = loop, cancel, func() bool { return ctx.Err() != nil }

	var running sync.WaitGroup

	running.Go(func() { assert.NoError(n.tb, loop.Run(ctx)) })
	n.cleanups = append(n.cleanups, func() { cancel(); running.Wait() })
}

// start stops the running agent, if any, and starts a new one.
func (n *node) start() {
	n.stop()
	n.newSupervisor()

	configs, all := &pipeline.ConfigReader{}, []kit.Controller{kubelet.Controller(n.supervisor)}
	for _, c := range slices.Concat(pipeline.All(configs, n.AddressesInUse(), pipeline.WarnOnly), host.Controllers(n.machine, configs, hostsettings.ControllerName),
		hostsettings.Controllers(n.settings, configs, n.supervisor.Paused)) {
		all = append(all, c)
	}

	var loop lateLoop

	n.Runtime = kit.Start(cleaner{n.tb, n}, append(all, configpatch.Controller(&loop))...)
	n.AllowCrash(kubelet.ControllerName)
	n.AllowCrash(hostsettings.ControllerName)
	n.AllowCrash("host.SettingSpecController")
	n.runLoop(n.State())
	loop.Store(n.loop)
	n.Settle()
}

// lateLoop lets the controllers start before the loop, which needs their state.
type lateLoop struct{ atomic.Pointer[apply.Loop] }

func (l *lateLoop) ConfigPatches() (configdir.Files, configpatch.Results) {
	if loop := l.Load(); loop != nil {
		return loop.ConfigPatches()
	}

	return nil, nil
}

func (l *lateLoop) ApplyConfigPatch(ctx context.Context, id, text string) error {
	return l.Load().ApplyConfigPatch(ctx, id, text)
}

// restart starts a new agent, and waits for the change that it makes at startup.
func (n *node) restart() {
	n.start()
	n.Advance(20 * time.Second)
}

func (n *node) reboot() {
	n.stop()

	if k := n.kubelet(); k != nil {
		k.end(0)
	}

	n.put(n.root+"/proc/sys/kernel/random/boot_id", time.Now().String())
	n.restart()
}

func (n *node) put(name, text string) {
	require.NoError(n.tb, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(n.tb, os.WriteFile(name, []byte(text), 0o600))
}

func (n *node) write(name, text string) { n.put(filepath.Join(n.configDir, name), text) }

// tree returns all the files under a directory.
func tree(dir string) map[string]string {
	found := map[string]string{}

	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(name); err == nil && !entry.IsDir() {
			found[strings.TrimPrefix(name, dir+"/")] = string(data)
		}

		return nil
	})

	return found
}

func standalone(settings string) string {
	return "machine:\n  kubelet:\n    skipNodeRegistration: true\n    " + settings
}

func maxPods(n int) string { return standalone(fmt.Sprintf("extraConfig: {maxPods: %d}", n)) }

func patch(name, text string) apply.Request {
	return apply.Request{Cause: apply.Patch, Author: "root", Patch: apply.PatchFile{Name: name, Data: []byte(text)}}
}

// replace takes the base config, and then pairs of a patch name and its text.
func replace(base string, patches ...string) apply.Request {
	given := &apply.Config{Base: []byte(base)}
	for pair := range slices.Chunk(patches, 2) {
		given.Patches = append(given.Patches, machineconfig.Layer{Name: pair[0], Data: []byte(pair[1])})
	}

	return apply.Request{Cause: apply.Apply, Config: given}
}

func reload() apply.Request { return apply.Request{Cause: apply.Reload} }

func applyRequest() apply.Request { return apply.Request{Cause: apply.Apply} }

// with sets options by the names of their CLI flags.
func with(r apply.Request, options ...string) apply.Request {
	has := func(option string) bool { return slices.Contains(options, option) }
	r.DryRun, r.Stage, r.Drain, r.Force, r.Overwrite = has("dry-run"), has("stage"), has("drain"), has("force"), has("overwrite")

	r.UpgradeKubelet = has("upgrade-kubelet")

	if has("try") {
		r.TryFor = 5 * time.Minute
	}

	return r
}

func (n *node) submit(r apply.Request) <-chan apply.Event {
	events, err := n.loop.Submit(n.tb.Context(), r)
	require.NoError(n.tb, err)

	return events
}

func outcomeOf(events <-chan apply.Event) (last apply.Event) {
	for event := range events {
		last = event
	}

	return last
}

func (n *node) expect(r apply.Request, outcome apply.Outcome, revision int, message string) apply.Event {
	n.tb.Helper()

	got := outcomeOf(n.submit(r))
	require.Equal(n.tb, fmt.Sprint(outcome, " ", revision), fmt.Sprint(got.Outcome, " ", got.Revision), got.Message)
	assert.Contains(n.tb, got.Message, message)
	n.Settle()

	return got
}

// runs checks the kubelet itself, and returns its pid, which counts the starts.
func (n *node) runs(revision, pods int) int {
	n.tb.Helper()

	found := kit.Get[*runtime.Service](n.Runtime, runtime.KubeletServiceID).TypedSpec()
	require.True(n.tb, found.Healthy, found.Reason)
	assert.EqualValues(n.tb, revision, found.Revision)
	assert.EqualValues(n.tb, pods, n.kubelet().launch.Settings.MaxPods)

	return found.PID
}

func (n *node) history() string {
	list, err := safe.StateListAll[*config.Revision](n.tb.Context(), n.State())
	require.NoError(n.tb, err)

	return strings.Join(safe.ToSlice(list, func(r *config.Revision) string { return string(r.TypedSpec().State) }), " ")
}

func (n *node) status(state runtime.ControllerState, message string) {
	n.tb.Helper()
	kit.AssertStatus(n.Runtime, apply.Name, state, message)
}

func (n *node) drift() string {
	files, _ := n.loop.Drift(n.tb.Context())

	return files
}

// fresh runs a test on a node with no config and no agent.
func fresh(t *testing.T, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) { test(t, newNode(t)) })
}

// started runs a test on a node whose revision 1, with maxPods 100, has passed probation.
func started(t *testing.T, test func(*testing.T, *node)) {
	fresh(t, func(t *testing.T, n *node) {
		n.write("config.yaml", maxPods(100))
		n.restart()
		n.takeCluster()
		test(t, n)
	})
}

func (n *node) ask(r apply.Request) apply.Event {
	defer n.Settle()

	return outcomeOf(n.submit(r))
}

func (n *node) podLimit() int { return int(n.kubelet().launch.Settings.MaxPods) }
