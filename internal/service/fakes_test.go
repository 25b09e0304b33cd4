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

	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// fakeHost is the runner and the probes. It outlives the supervisors that are started on it.
type fakeHost struct {
	sync.Mutex

	t         *testing.T
	root      string
	kubelets  []*fakeKubelet
	noRuntime bool
	portTaken string
	// unstartable is a spec version that Start fails for.
	unstartable string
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

func (h *fakeHost) Prepare(context.Context, *launch.Launch) error { return nil }

func (h *fakeHost) Start(_ context.Context, l *launch.Launch) (runner.Kubelet, error) {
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

func (h *fakeHost) Reattach(context.Context) (runner.Kubelet, error) {
	h.Lock()
	defer h.Unlock()

	if k := h.running(); k != nil {
		return k, nil
	}

	return nil, nil
}

func (h *fakeHost) Runtime(context.Context, string) (err error) {
	h.do(func() {
		if h.noRuntime {
			err = errors.New("no answer")
		}
	})

	return err
}

func (h *fakeHost) Vacant(_ context.Context, address string) (err error) {
	h.do(func() {
		if h.portTaken != "" && strings.HasSuffix(address, h.portTaken) {
			err = syscall.EADDRINUSE
		}
	})

	return err
}

func (h *fakeHost) Health(context.Context, string) error {
	h.Lock()
	defer h.Unlock()

	if k := h.running(); k == nil || k.frozen {
		return errors.New("no answer")
	}

	return nil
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

// agent is one life of a supervisor.
type agent struct {
	*kit.Runtime
	*service.Supervisor

	t        *testing.T
	cleanups []func()
}

type cleaner struct {
	testing.TB

	agent *agent
}

func (c cleaner) Cleanup(f func()) { c.agent.cleanups = append(c.agent.cleanups, f) }

func (h *fakeHost) startAgent() *agent {
	supervisor, err := service.New(service.Deps{Runner: h, Probes: h, Files: files.Tree{Root: h.root}, StateDir: h.root})
	require.NoError(h.t, err)

	a := &agent{Supervisor: supervisor, t: h.t}
	a.Runtime = kit.Start(cleaner{h.t, a}, supervisor.Controller())
	a.AllowCrash(service.ControllerName)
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

func (a *agent) give(order service.Command) {
	require.NoError(a.t, a.Send(a.t.Context(), order))
	a.Settle()
}

func (a *agent) service() runtime.ServiceSpec {
	return *kit.Get[*runtime.Service](a.Runtime, runtime.KubeletServiceID).TypedSpec()
}

// expect checks the Service. The fake's pids count its starts.
func (a *agent) expect(state runtime.ServiceState, pid int, reason string) {
	a.t.Helper()

	got := a.service()
	require.Equal(a.t, fmt.Sprint(state, " ", pid), fmt.Sprint(got.State, " ", got.PID), got.Reason)

	if reason == "" {
		require.Empty(a.t, got.Reason)
	}

	require.Contains(a.t, got.Reason, reason)
}
