package membership

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/ensure"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/test/fakehost"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	hostres "github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const nodename = "worker"

var errInjected = errors.New("injected failure")

// testNode is a Member on a fake host. It implements the Member's dependencies itself, and keeps
// real files under root. It fails the test if two kubelets would run at once.
type testNode struct {
	host.Source // the methods that are not needed
	*Member

	t    *testing.T
	root string
	api  *apiServer
	stop func()

	// calls lists the calls that change the host, in order. A call that is in fail returns an error.
	calls     []string
	fail      map[string]bool
	failMutex sync.Mutex
	// loopBusy, if set, makes requests to the apply loop wait until it is closed.
	loopBusy chan struct{}
	// reply, if set, is the apply loop's only event. Nothing is applied.
	reply *apply.Event

	conditionRemoved bool

	active      *machineconfig.Config
	last        *launch.Launch
	lastErr     error
	paused      bool
	unitRunning bool
	// notReady and unregistered are the Node's state after Keelson's kubelet starts.
	notReady, unregistered bool
	hostname, networkFault string
	lastRequest            apply.Request
	handoverFindings       kubelet.Findings
	// unitExits makes the unit's kubelet exit as soon as it has started.
	unitExits bool
	// unitState is the unit's UnitFileState, if that is not "enabled".
	unitState   string
	environment plan.Environment
}

// test runs a subtest with a fake clock. The API server has to be outside the synctest bubble.
func test(t *testing.T, name string, body func(*testing.T, *testNode)) {
	t.Run(name, func(t *testing.T) {
		api, root := newAPIServer(t), t.TempDir()
		t.Setenv("PATH", root+"/bin")

		synctest.Test(t, func(t *testing.T) {
			n := &testNode{t: t, root: root, api: api, fail: map[string]bool{}}
			n.Member = New(Deps{
				ConfigDir: root + "/etc/keelson", StateDir: root + "/var/lib/keelson", Root: root,
				State: state.WrapCore(engine.NewState()), Logger: zap.NewNop(), ClearOnReset: []resource.Kind{k8s.NewKubeletSpec(k8s.KubeletSpecSpec{}).Metadata()},
				Host: n, Changes: n, Supervisor: n, Cluster: n, Unit: systemd.Unit{Root: root, Systemctl: n.systemctl},
				HostSettings:   fakehost.New(t).Agent(root + "/var/lib/keelson"),
				RemovePods:     func(_ context.Context, endpoint string) error { return n.call("remove pods at " + endpoint) },
				InspectRuntime: func(context.Context, string) (cri.Info, error) { return cri.Info{NetworkFault: n.networkFault}, nil },
			})
			n.write("/bin/kubelet", "#!/bin/sh\necho Kubernetes v1.34.3\n")
			n.start()
			body(t, n)
			n.stop()
		})
	})
}

// start starts the agent, and returns once it is idle.
func (n *testNode) start() {
	ctx, cancel := context.WithCancel(n.t.Context())
	n.stop = func() { cancel(); synctest.Wait() }

	go func() { assert.NoError(n.t, n.Run(ctx)) }()

	synctest.Wait()
}

func (n *testNode) timeout() context.Context {
	ctx, cancel := context.WithTimeout(n.t.Context(), 5*time.Minute)
	n.t.Cleanup(cancel)

	return ctx
}

// stopFailing ends the injected failures, even while the member retries in the background.
func (n *testNode) stopFailing() {
	n.failMutex.Lock()
	defer n.failMutex.Unlock()

	clear(n.fail)
}

func (n *testNode) call(name string) error {
	n.failMutex.Lock()
	defer n.failMutex.Unlock()

	if n.calls = append(n.calls, name); n.fail[name] {
		return errInjected
	}

	return nil
}

func (n *testNode) write(name, text string) {
	ensure.Value(fsutil.WriteFile(n.root+name, []byte(text), 0o700))
}

// read returns "" for a file that does not exist.
func (n *testNode) read(name string) string {
	text, _ := os.ReadFile(n.root + name)

	return string(text)
}

// configFiles lists the base config and the patches by file name.
func (n *testNode) configFiles() []string {
	found, _ := n.dir.Read()

	return xslices.Map(found, func(file machineconfig.Layer) string { return filepath.Base(file.Name) })
}

func (n *testNode) put(r resource.Resource) {
	_ = n.State.Destroy(n.t.Context(), r.Metadata())
	require.NoError(n.t, n.State.Create(n.t.Context(), r))
}

func (n *testNode) issueCertificate(path string, validFor time.Duration) {
	certificate, key := testpki.NewCA("cluster").Issue("system:node:"+nodename, time.Now().Add(validFor))
	n.write(path+"/kubelet-client-current.pem", certificate+key)
}

func ignoreProgress(string, string) {}

func (n *testNode) Hostname() (hostres.HostnameSpec, error) {
	return hostres.HostnameSpec{Hostname: cmp.Or(n.hostname, nodename)}, nil
}

func (*testNode) Addresses(context.Context, string) ([]hostres.Address, error) {
	return []hostres.Address{{Prefix: netip.MustParsePrefix("192.0.2.20/24"), Link: "eth0"}}, nil
}

func (*testNode) AddressesInUse() []netip.Addr { return nil }

func (n *testNode) Environment(context.Context, string) plan.Environment { return n.environment }

func (n *testNode) Paused() bool { return n.paused }

func (n *testNode) LastLaunch() (*launch.Launch, error) {
	if n.lastErr != nil {
		return nil, n.lastErr
	}

	return n.last, nil
}

func (n *testNode) Send(_ context.Context, command service.Command) error {
	if err := n.call("supervisor " + string(command)); err != nil {
		return err
	}

	if command == service.Forget {
		n.last, n.lastErr = nil, nil
	}

	var spec runtime.ServiceSpec
	if command == service.Start {
		assert.False(n.t, n.unitRunning, "two kubelets are running")

		spec.PID, spec.Healthy = 43, true
	}

	n.put(runtime.NewService(runtime.KubeletServiceID, spec))

	return nil
}

func (n *testNode) Drain(ctx context.Context, _ time.Duration, _ func(string)) error {
	return cmp.Or(ctx.Err(), n.call("drain"))
}

func (n *testNode) RemoveCondition(context.Context) error {
	n.conditionRemoved = true

	return nil
}

func (n *testNode) RestoreCondition() { n.conditionRemoved = false }

func (n *testNode) systemctl(_ context.Context, args ...string) (string, error) {
	if args[0] == "show" {
		return map[string]string{
			"--property=MainPID":       map[bool]string{true: "42", false: "0"}[n.unitRunning],
			"--property=LoadState":     "loaded",
			"--property=UnitFileState": cmp.Or(n.unitState, "enabled"),
		}[args[2]], nil
	}

	if err := n.call("systemctl " + args[0]); err != nil {
		return "", err
	}

	switch args[0] {
	case "enable":
		if n.unitState == "disabled" && !n.Unit.Masked() {
			n.unitState = ""
		}
	case "stop":
		n.unitRunning = false
	case "start":
		if n.Unit.Masked() {
			return "", errors.New("the unit is masked")
		}

		assert.Zero(n.t, nodestate.Read(n.t.Context(), n.State).Service.PID, "two kubelets are running")
		n.unitRunning = !n.unitExits
	}

	return "", nil
}

func (n *testNode) CheckHandover(context.Context, *launch.Launch, *launch.Launch) (kubelet.Findings, error) {
	return n.handoverFindings, nil
}

func (*testNode) Prefetch(context.Context) {}

func (n *testNode) PlanActive(ctx context.Context) (*machineconfig.Config, plan.Plan, error) {
	if n.active == nil {
		return nil, plan.Plan{}, errors.New("no config")
	}

	planned, err := n.plan(ctx, n.active, config.Pin{Binary: n.root + "/bin/kubelet", Version: "1.34.3"})

	return n.active, planned, err
}

func (n *testNode) waitForLoop(ctx context.Context) error {
	if n.loopBusy != nil {
		select {
		case <-n.loopBusy:
		case <-ctx.Done():
		}
	}

	return ctx.Err()
}

func (n *testNode) Clear(ctx context.Context, _ string, before, then func() error) error {
	if err := n.waitForLoop(ctx); err != nil {
		return err
	} else if err := before(); err != nil {
		return err
	}

	n.active = nil

	return then()
}

func (n *testNode) Submit(ctx context.Context, request apply.Request) (<-chan apply.Event, error) {
	if err := n.waitForLoop(ctx); err != nil {
		return nil, err
	}

	events := make(chan apply.Event, 2)
	defer close(events)

	switch n.lastRequest = request; {
	case n.reply != nil:
		events <- *n.reply
	case request.DryRun:
		events <- apply.Event{Outcome: apply.Planned}
	default:
		n.writeConfig(request.Config)
		n.startKubelet(ctx)
		events <- apply.Event{Step: "try"}

		if err := n.call("probation"); err != nil {
			events <- apply.Event{Outcome: apply.Pending, Message: err.Error()}
		} else {
			events <- apply.Event{Outcome: apply.Applied}
		}
	}

	return events, nil
}

// writeConfig replaces the config directory's files, as the apply loop does.
func (n *testNode) writeConfig(c *apply.Config) {
	for _, name := range n.configFiles() {
		if c.KeepFromDirectory == nil || !c.KeepFromDirectory(name) {
			_ = os.Remove(n.patchPath(name))
		}
	}

	n.write("/etc/keelson/config.yaml", string(c.Base))

	for _, patch := range c.Patches {
		n.write("/etc/keelson/patches/"+patch.Name, string(patch.Data))
	}
}

func (n *testNode) startKubelet(ctx context.Context) {
	assert.False(n.t, n.unitRunning, "two kubelets are running")

	found, _ := n.dir.Read()
	n.active = ensure.Value(found.Load())
	_, planned, _ := n.PlanActive(ctx)
	n.last = ensure.Value(launch.New(planned.Spec, plan.KubeletSecrets(n.active), nil))
	n.write(kubelet.ClientCAPath, "Keelson's")

	spec := k8s.NewKubeletSpec(planned.Spec)
	engine.Stamp(spec, 1)
	n.put(spec)
	n.put(runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{PID: 43, Healthy: true, Started: time.Now()}))

	if !n.unregistered {
		n.issueCertificate(kubelet.CertDir, time.Hour)

		ready := k8s.NodeCondition{Type: "Ready", Status: map[bool]string{false: "True", true: "False"}[n.notReady], Message: "PLEG is not healthy", Heartbeat: time.Now()}
		n.put(k8s.NewNodeStatus(k8s.NodeStatusSpec{Nodename: nodename, UID: "uid", Ready: !n.notReady, Conditions: []k8s.NodeCondition{ready}}))
	}
}

// apiServer is a fake API server on loopback. It serves JSON objects by path and continue token. An int is served as a status code.
type apiServer struct {
	*httptest.Server

	objects    sync.Map
	invitation bootstrap.JoinArgs
	ca         bootstrap.CABundle
}

func newAPIServer(t *testing.T) *apiServer {
	s := &apiServer{}
	s.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // an open connection would stop the fake clock

		object, found := s.objects.Load(r.URL.Path + r.URL.Query().Get("continue"))
		if status, isStatus := object.(int); isStatus {
			w.WriteHeader(status)
		} else if found {
			_ = json.NewEncoder(w).Encode(object)
		} else {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(s.Close)

	s.ca = bootstrap.CABundle{s.Certificate()}
	s.invitation = bootstrap.JoinArgs{Endpoint: s.URL, Pins: s.ca.Pins()}
	s.newToken()
	s.objects.Store("/version", map[string]string{"gitVersion": "v1.34.3+k3s1"})
	s.objects.Store("/api/v1/namespaces/kube-system/configmaps/kubelet-config", corev1.ConfigMap{Data: map[string]string{"kubelet": "{kind: KubeletConfiguration, maxPods: 77}"}})

	return s
}

func (s *apiServer) newToken() {
	token, info := bootstrap.NewToken(), bootstrap.Info{Endpoint: s.URL, CA: s.ca}.Kubeconfig()
	s.invitation.Token = token
	s.objects.Store(bootstrap.InfoPath, corev1.ConfigMap{Data: map[string]string{bootstrap.InfoKey: info, token.SignatureKey(): token.Sign(info)}})
}

func (s *apiServer) addReadyNode(machineID string) {
	s.objects.Store("/api/v1/nodes/"+nodename, corev1.Node{Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.20"}},
		NodeInfo:   corev1.NodeSystemInfo{MachineID: machineID},
	}})
}
