package service_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	kubeletcontroller "github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// fakeHost implements Runner and Probes. It outlives the supervisors that are started on it.
type fakeHost struct {
	sync.Mutex

	t         *testing.T
	root      string
	kubelets  []*fakeKubelet
	noRuntime bool
	portTaken string
	// unstartable is a spec version that Start fails for.
	unstartable string
	reattachErr error
	activity    service.Activity
	oomKills    int
	// slowdown is the host's.
	slowdown int
	// The delays make a call block, and with it the supervisor.
	reattachDelay, prepareDelay, startDelay, healthDelay time.Duration
}

type fakeKubelet struct {
	host    *fakeHost
	info    runner.Info
	launch  *launch.Launch
	frozen  bool
	signals []syscall.Signal
	exit    runner.Exit
	ended   chan struct{}
}

func newHost(t *testing.T) *fakeHost { return &fakeHost{t: t, root: t.TempDir()} }

func (h *fakeHost) do(change func()) {
	h.Lock()
	defer h.Unlock()

	change()
}

// started returns a copy of each kubelet so far.
func (h *fakeHost) started() (copies []fakeKubelet) {
	h.do(func() { copies = xslices.Map(h.kubelets, func(k *fakeKubelet) fakeKubelet { return *k }) })

	return copies
}

func (h *fakeHost) running() *fakeKubelet {
	if len(h.kubelets) > 0 {
		select {
		case <-h.kubelets[len(h.kubelets)-1].ended:
		default:
			return h.kubelets[len(h.kubelets)-1]
		}
	}

	return nil
}

// end makes the running kubelet log some lines, and exit.
func (h *fakeHost) end(exit runner.Exit, log string) {
	file, err := kubeletlog.In(h.root).Open()
	require.NoError(h.t, err)

	_, err = file.WriteString(log)
	require.NoError(h.t, errors.Join(err, file.Close()))
	h.do(func() { h.running().end(exit) })
}

func (h *fakeHost) write(name, text string) {
	require.NoError(h.t, os.MkdirAll(filepath.Dir(h.root+name), 0o700))
	require.NoError(h.t, os.WriteFile(h.root+name, []byte(text), 0o600))
}

func (h *fakeHost) read(name string) string {
	text, _ := os.ReadFile(h.root + name)

	return string(text)
}

func (h *fakeHost) sleep(delay *time.Duration) {
	var d time.Duration

	h.do(func() { d = *delay })
	time.Sleep(d)
}

func (h *fakeHost) Prepare(context.Context, *launch.Launch) error {
	h.sleep(&h.prepareDelay)

	return nil
}

func (h *fakeHost) Start(_ context.Context, l *launch.Launch) (runner.Kubelet, error) {
	h.sleep(&h.startDelay)
	h.Lock()
	defer h.Unlock()

	if h.running() != nil {
		h.t.Error("a second kubelet was started")
	}

	if l.Spec.Version == h.unstartable {
		return nil, errors.New("exec format error")
	}

	k := &fakeKubelet{host: h, launch: l, ended: make(chan struct{}), info: runner.Info{PID: len(h.kubelets) + 1, Digest: l.Digest, Started: time.Now()}}
	h.kubelets = append(h.kubelets, k)

	return k, nil
}

func (*fakeHost) Warnings(runner.Info) []string { return nil }

func (h *fakeHost) Reattach(context.Context) (runner.Kubelet, error) {
	h.sleep(&h.reattachDelay)
	h.Lock()
	defer h.Unlock()

	if k := h.running(); k != nil && h.reattachErr == nil {
		return k, nil
	}

	return nil, h.reattachErr
}

func (h *fakeHost) Runtime(context.Context, string) (err error) {
	h.do(func() {
		if h.noRuntime {
			err = errors.New("no answer")
		}
	})

	return err
}

func (h *fakeHost) CanBind(_ context.Context, address string) (err error) {
	h.do(func() {
		if h.portTaken != "" && strings.HasSuffix(address, h.portTaken) {
			err = syscall.EADDRINUSE
		}
	})

	return err
}

func (h *fakeHost) Health(context.Context, string) error {
	h.sleep(&h.healthDelay)
	h.Lock()
	defer h.Unlock()

	if k := h.running(); k == nil || k.frozen {
		return errors.New("no answer")
	}

	return nil
}

func (h *fakeHost) Activity(int) (a service.Activity) {
	h.do(func() { a = h.activity })

	return a
}

func (h *fakeHost) WatchOOM(int, string) service.OOMWatch {
	count := func() (n int) { h.do(func() { n = h.oomKills }); return n }
	before := count()

	return func() (string, bool) { return "/kubelet", count() > before }
}

func (k *fakeKubelet) Info() runner.Info { return k.info }

func (k *fakeKubelet) end(exit runner.Exit) {
	k.exit = exit
	close(k.ended)
}

func (k *fakeKubelet) Signal(signal syscall.Signal) error {
	k.host.do(func() {
		if k.host.running() != k {
			return
		}

		if k.signals = append(k.signals, signal); signal == syscall.SIGKILL || signal == syscall.SIGTERM && !k.frozen {
			k.end(runner.Exit{})
		}
	})

	return nil
}

func (k *fakeKubelet) Wait(ctx context.Context) (runner.Exit, error) {
	select {
	case <-k.ended:
		return k.exit, nil
	case <-ctx.Done():
		return runner.Exit{}, ctx.Err()
	}
}

// crashable is a controller that a test can make fail, so that COSI restarts it.
type crashable struct {
	controller.Controller

	crash chan struct{}
	host  *fakeHost
}

func (c crashable) Run(ctx context.Context, r controller.Runtime, logger *zap.Logger) error {
	runCtx, cancel := context.WithCancel(clock.WithSlowdown(ctx, func() (slowdown int) {
		c.host.do(func() { slowdown = c.host.slowdown })

		return slowdown
	}))
	defer cancel()

	go func() {
		select {
		case <-c.crash:
			cancel()
		case <-runCtx.Done():
		}
	}()

	_ = c.Controller.Run(runCtx, r, logger)

	if ctx.Err() != nil {
		return ctx.Err()
	}

	return errors.New("crashed")
}

// agent is one run of the daemon: a supervisor with its controller.
type agent struct {
	*kit.Runtime
	*service.Supervisor

	t        *testing.T
	cleanups []func()
	crash    chan struct{}
}

// cleaner collects the cleanups of a runtime, so that a test can stop it early.
type cleaner struct {
	testing.TB

	agent *agent
}

func (c cleaner) Cleanup(f func()) { c.agent.cleanups = append(c.agent.cleanups, f) }

func (h *fakeHost) startAgent() *agent {
	supervisor, err := service.New(service.Deps{Runner: h, Probes: h, Files: files.Tree{Root: h.root}, StateDir: h.root})
	require.NoError(h.t, err)

	a := &agent{Supervisor: supervisor, t: h.t, crash: make(chan struct{})}
	a.Runtime = kit.Start(cleaner{h.t, a}, crashable{kubeletcontroller.Controller(supervisor), a.crash, h})
	a.AllowCrash(kubeletcontroller.ControllerName)
	h.t.Cleanup(a.stop)

	return a
}

func (a *agent) stop() {
	for _, cleanup := range a.cleanups {
		cleanup()
	}

	a.cleanups = nil
}

func spec(maxPods int, args ...string) *k8s.KubeletSpec {
	return k8s.NewKubeletSpec(k8s.KubeletSpecSpec{
		Version: fmt.Sprint("1.34.", maxPods), Args: append([]string{"--hostname-override=a"}, args...),
		Config: k8s.Document(fmt.Sprintf(`{"maxPods":%d,"staticPodPath":"/etc/kubernetes/manifests"}`, maxPods)),
	})
}

func (a *agent) run(s *k8s.KubeletSpec) { a.Set(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{}), s) }

func (a *agent) sendWithin(timeout time.Duration, command service.Command) error {
	ctx, cancel := context.WithTimeout(a.t.Context(), timeout)
	defer cancel()

	return a.Send(ctx, command)
}

func (a *agent) send(command service.Command) {
	a.t.Helper()
	require.NoError(a.t, a.sendWithin(time.Minute, command))
	a.Settle()
}

func (a *agent) service() runtime.ServiceSpec {
	return *kit.Get[*runtime.Service](a.Runtime, runtime.KubeletServiceID).TypedSpec()
}

func (a *agent) status() runtime.ControllerStatusSpec {
	return *kit.Get[*runtime.ControllerStatus](a.Runtime, kubeletcontroller.ControllerName).TypedSpec()
}

func (a *agent) expectCode(code reason.Code) {
	a.t.Helper()
	require.Equal(a.t, string(code), a.status().Reason, a.status().Message)
}

// expect checks the Service. The fake kubelet's PID is the number of starts so far.
func (a *agent) expect(state runtime.ServiceState, pid int, message string) {
	a.t.Helper()

	got := a.service()
	require.Equal(a.t, fmt.Sprint(state, " ", pid), fmt.Sprint(got.State, " ", got.PID), got.Reason)

	if message == "" {
		require.Empty(a.t, got.Reason)
	}

	require.Contains(a.t, got.Reason, message)
}
