package apply_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/registry"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/workflow/apply/nodecheck"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// A fake kubelet's maxPods selects how it behaves.
const (
	// dies answers healthz, and then exits.
	dies = 113
	// hangs never answers.
	hangs = 114
)

// machine fakes all of the loop's dependencies. It keeps its state when the agent restarts.
type machine struct {
	sync.Mutex

	tb                  testing.TB
	configDir, stateDir string

	// installed is the kubelet's version, or "" if there is none. Pinning "slow" never ends.
	installed                          string
	refuses, hostFindings, unreachable kubelet.Findings
	addresses                          []string
	inUse                              []netip.Addr
	running                            []cri.Pod
	registryErr                        error
	drainErr                           error
	evictionRefused                    bool
	// serverVersion is "" while the API server is unreachable.
	serverVersion string
	// failing decides whether a node check fails under a kubelet with this maxPods. checked lists each run.
	failing func(check string, maxPods int) bool
	checked []string
	// timesOutAt is the maxPods under which every node check times out.
	timesOutAt int
	// allDie makes every kubelet die, and stalled makes it fail its health probe.
	allDie, stalled bool
	// slowdown is how many times slower than usual the host is.
	slowdown int
	// onWrite may fail a write or a removal.
	onWrite func(name string) error

	kubelets    []*fakeKubelet
	validations int
	kept        []config.Pin
	// cluster lists what was asked of Kubernetes.
	cluster []string
}

func newMachine(tb testing.TB) *machine {
	return &machine{tb: tb, configDir: tb.TempDir(), stateDir: tb.TempDir(), installed: "1.34.3", addresses: []string{"192.0.2.10/24"}}
}

func (m *machine) do(change func()) {
	m.Lock()
	defer m.Unlock()

	change()
}

func locked[T any](m *machine, field *T) (value T) {
	m.do(func() { value = *field })

	return value
}

func (m *machine) touch(name string, act func() error) error {
	if hook := locked(m, &m.onWrite); hook != nil {
		if err := hook(name); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}

	return act()
}

func (m *machine) Write(name string, data []byte) error {
	return m.touch(name, func() error { return fsutil.Private{}.Write(name, data) })
}

func (m *machine) Remove(name string) error {
	return m.touch(name, func() error { return fsutil.Private{}.Remove(name) })
}

func (*machine) Hostname() (host.HostnameSpec, error) {
	return host.HostnameSpec{Hostname: "node"}, nil
}

func (m *machine) Addresses(context.Context, string) (addresses []host.Address, _ error) {
	for _, text := range locked(m, &m.addresses) {
		addresses = append(addresses, host.Address{Prefix: netip.MustParsePrefix(text), Link: "eth0"})
	}

	return addresses, nil
}

func (*machine) Environment(_ context.Context, endpoint string) plan.Environment {
	if endpoint == "unix:///containerd2" {
		return plan.Environment{InContainer: true, CgroupDriver: "systemd", DriverForKubelet: "systemd"}
	}

	return plan.Environment{RuntimeUnseen: endpoint == "unix:///absent", InContainer: true}
}

func (m *machine) AddressesInUse() []netip.Addr { return locked(m, &m.inUse) }

func (m *machine) RememberAddresses(addresses []netip.Addr) error {
	m.do(func() { m.inUse = addresses })

	return nil
}

func (*machine) WatchHostname(context.Context, func()) error { return nil }

func (*machine) WatchAddresses(context.Context, func()) error { return nil }

func (m *machine) Preflight(k8s.KubeletSpecSpec, string) kubelet.Findings {
	return locked(m, &m.hostFindings)
}

func (m *machine) CheckAPIServer(_ context.Context, l *launch.Launch, _ bool) kubelet.Findings {
	if strings.Contains(string(l.Secrets.Env)+l.Secrets.Endpoint, "dead.test") {
		return kubelet.Findings{{Message: "the name dead.test cannot be resolved"}}
	}

	return locked(m, &m.unreachable)
}

func (m *machine) probeRegistry(context.Context, registry.Access, registry.Endpoint) error {
	return locked(m, &m.registryErr)
}

func (*machine) Usage(context.Context, *launch.Launch) map[string]launch.Usage { return nil }

func (m *machine) Pods(context.Context, *launch.Launch) ([]cri.Pod, error) {
	return locked(m, &m.running), nil
}

func (*machine) HostChecks(_, _ *machineconfig.Config) []nodecheck.Check { return nil }

func (m *machine) Checks(_ map[string]k8s.PodStatusSpec, current, previous []machineconfig.Check) (checks []nodecheck.Check, _ error) {
	names := []string{nodecheck.NewPod, nodecheck.KubeletAPI}
	for _, custom := range slices.Concat(current, previous) {
		names = append(names, custom.Name)
	}

	for _, name := range slices.Compact(names) {
		checks = append(checks, nodecheck.Check{Name: name, Grace: 10 * time.Second, Run: func(context.Context) nodecheck.Result {
			k := m.kubelet()
			if k == nil {
				return nodecheck.Result{Status: host.CheckFailed, Message: "no kubelet"}
			}

			m.do(func() { m.checked = append(m.checked, fmt.Sprint(name, " ", k.launch.Settings.MaxPods)) })

			if locked(m, &m.timesOutAt) == int(k.launch.Settings.MaxPods) {
				return nodecheck.Result{Status: host.CheckUnknown}
			} else if failing := locked(m, &m.failing); failing != nil && failing(name, int(k.launch.Settings.MaxPods)) {
				return nodecheck.Result{Status: host.CheckFailed, Message: "broken hunter2"}
			}

			return nodecheck.Result{Status: host.CheckOK}
		}})
	}

	return checks, nil
}

func (*machine) StaticPodWarnings(context.Context) []string { return nil }

func (*machine) RemoveCanary() error { return nil }

func (m *machine) asked(what string) { m.do(func() { m.cluster = append(m.cluster, what) }) }

func (m *machine) Hold() func() {
	m.asked("hold")

	return func() { m.asked("release") }
}

func (m *machine) DrainHeld(_ context.Context, _ time.Duration, _ func(string), only ...string) error {
	m.asked(strings.Join(append([]string{"drain"}, only...), " "))

	return locked(m, &m.drainErr)
}

func (m *machine) DrainForChange(ctx context.Context, timeout time.Duration, progress, blocked func(string)) error {
	err := m.DrainHeld(ctx, timeout, progress)
	if locked(m, &m.evictionRefused) {
		blocked("ns/web")
		defer blocked("")

		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(timeout):
			return errors.New("the drain did not finish")
		}
	}

	return err
}

func (m *machine) ServerVersion(context.Context) (string, error) {
	if version := locked(m, &m.serverVersion); version != "" {
		return version, nil
	}

	return "", errors.New("it is away")
}

func (m *machine) Announce(_ bool, reason, _ string) { m.asked(reason) }

// takeCluster returns what was asked of Kubernetes since the last call.
func (m *machine) takeCluster() (asked string) {
	m.do(func() { asked, m.cluster = strings.Join(m.cluster, " "), nil })

	return asked
}

func (m *machine) Pin(ctx context.Context, c *machineconfig.Config, current config.Pin, progress func(string)) (config.Pin, error) {
	switch installed := locked(m, &m.installed); {
	case plan.RunsImage(c):
		_, version, _ := strings.Cut(c.Kubelet.Image, ":v")

		return config.Pin{Source: c.Kubelet.Image, Image: "pinned/" + version, Version: version}, nil
	case current.Binary != "":
		return current, nil
	case installed == "":
		return config.Pin{}, reconcile.Waiting("a kubelet")
	case installed == "slow":
		progress("pulling")
		<-ctx.Done()

		return config.Pin{}, ctx.Err()
	default:
		return config.Pin{Source: "/kubelet", Binary: "/pinned/" + installed, Version: installed}, nil
	}
}

func (m *machine) Superseded(_ context.Context, pin config.Pin) bool {
	return pin.Version != locked(m, &m.installed)
}

func (m *machine) Vet(context.Context, kubelet.Inputs, k8s.KubeletSpecSpec) (findings kubelet.Findings, _ error) {
	m.do(func() { findings, m.validations = m.refuses, m.validations+1 })

	return findings, nil
}

func (m *machine) Prune(_ context.Context, keep []config.Pin) error {
	m.do(func() { m.kept = keep })

	return nil
}

type fakeKubelet struct {
	*machine

	info   runner.Info
	launch *launch.Launch
	exit   runner.Exit
	ended  chan struct{}
	over   bool
}

func (m *machine) kubelet() (running *fakeKubelet) {
	m.do(func() {
		if i := slices.IndexFunc(m.kubelets, func(k *fakeKubelet) bool { return !k.over }); i >= 0 {
			running = m.kubelets[i]
		}
	})

	return running
}

func (*machine) Prepare(context.Context, *launch.Launch) error { return nil }

func (*machine) Runtime(context.Context, string) error { return nil }

func (*machine) CanBind(context.Context, string) error { return nil }

func (m *machine) Start(_ context.Context, l *launch.Launch) (runner.Kubelet, error) {
	if m.kubelet() != nil {
		m.tb.Error("a second kubelet was started")
	}

	k := &fakeKubelet{machine: m, launch: l, ended: make(chan struct{})}

	m.do(func() {
		m.kubelets = append(m.kubelets, k)
		k.info = runner.Info{PID: len(m.kubelets), Digest: l.Digest, Started: time.Now()}
	})

	if l.Settings.MaxPods == dies || l.Spec.Version == "1.34.13" || locked(m, &m.allDie) {
		time.AfterFunc(450*time.Millisecond, func() {
			if file, err := kubeletlog.In(m.stateDir).Open(); err == nil && m.kubelet() == k {
				_, _ = file.WriteString("E0101 00:00:00.000000 1 run.go:1] \"command failed\" err=\"unlucky hunter2\"\n")
				_ = file.Close()
			}

			k.end(1)
		})
	}

	return k, nil
}

func (*machine) Warnings(runner.Info) []string { return nil }

func (m *machine) Reattach(context.Context) (runner.Kubelet, error) {
	if k := m.kubelet(); k != nil {
		return k, nil
	}

	return nil, nil
}

func (m *machine) Health(context.Context, string) error {
	if k := m.kubelet(); k == nil || k.launch.Settings.MaxPods == hangs || locked(m, &m.stalled) {
		return errors.New("no answer")
	}

	return nil
}

func (*machine) Activity(int) service.Activity { return service.Activity{} }

func (*machine) WatchOOM(int, string) service.OOMWatch {
	return func() (string, bool) { return "", false }
}

func (k *fakeKubelet) Info() runner.Info { return k.info }

func (k *fakeKubelet) end(code int) {
	k.do(func() {
		if !k.over {
			k.over, k.exit = true, runner.Exit{Code: code}
			close(k.ended)
		}
	})
}

func (k *fakeKubelet) Signal(syscall.Signal) error {
	k.end(0)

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
