package node

import (
	"context"
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/test/testpki"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	statusControllerName = "k8s.NodeStatusController"
	nodeControllerName   = "k8s.NodeController"
)

// agent is a Cluster with its controllers running.
type agent struct {
	*kit.Runtime
	*nodeclient.Cluster

	t               *testing.T
	api             *server
	certificateFile string
	supervisor      fakeSupervisor
	// crash makes the status controller fail, so that COSI restarts it.
	crash chan struct{}
}

// crashable is a controller that fails on request.
type crashable struct {
	controller.Controller

	crash <-chan struct{}
}

func (c crashable) Run(ctx context.Context, r controller.Runtime, logger *zap.Logger) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Controller.Run(groupCtx, r, logger) })
	group.Go(func() error {
		select {
		case <-c.crash:
			return errors.New("crashed by the test")
		case <-groupCtx.Done():
			return nil
		}
	})

	return group.Wait()
}

// run runs a test with an agent whose node "a" has no certificate yet.
func run(t *testing.T, test func(*testing.T, *agent)) {
	synctest.Test(t, func(t *testing.T) {
		a := &agent{t: t, api: newServer(t), crash: make(chan struct{}), certificateFile: filepath.Join(t.TempDir(), "client.pem")}

		// The Cluster needs the state before the runtime that creates it can start.
		late := &struct{ state.State }{}
		a.Cluster = nodeclient.New(late, a.certificateFile)
		a.Dial = a.api.dial

		controllers := Controllers(a.Cluster, &a.supervisor)
		controllers[0] = crashable{controllers[0], a.crash}

		a.Runtime = kit.Start(t, xslices.Map(controllers, func(c controller.Controller) kit.Controller { return c })...)
		late.State = a.State()
		a.Set(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{Endpoint: "https://api.test", CA: a.api.ca}), specFor("a"))
		a.service(runtime.ServiceSpec{})
		a.setLabels(k8s.NodeMetadataID)
		test(t, a)
	})
}

// runJoined runs a test with an agent that is connected.
func runJoined(t *testing.T, test func(*testing.T, *agent)) {
	run(t, func(t *testing.T, a *agent) {
		a.certify("a")
		require.False(t, a.status().Stale, a.status().StaleReason)
		test(t, a)
	})
}

func specFor(name string) *k8s.KubeletSpec {
	return k8s.NewKubeletSpec(k8s.KubeletSpecSpec{Args: []string{"--hostname-override=" + name, "--kubeconfig=/kubeconfig"}})
}

// writeCertificate writes a certificate that is valid for a day.
func (a *agent) writeCertificate(name string) {
	certificate, key := testpki.NewCA("ca").Issue("system:node:"+name, time.Now().Add(24*time.Hour))
	require.NoError(a.t, os.WriteFile(a.certificateFile, []byte(certificate+key), 0o600))
}

// certify writes a certificate, and waits until the agent has found it.
func (a *agent) certify(name string) {
	a.writeCertificate(name)
	a.Advance(200 * time.Millisecond)
}

func (a *agent) service(spec runtime.ServiceSpec) {
	if spec.State == "" {
		spec.State, spec.Healthy, spec.PID = runtime.ServiceRunning, true, 1
	}

	a.Set(runtime.NewService(runtime.KubeletServiceID, spec))
}

// setLabels writes a NodeMetadata with labels, each as key=value.
func (a *agent) setLabels(id string, labels ...string) {
	spec := k8s.NodeMetadataSpec{Labels: map[string]string{}}

	for _, pair := range labels {
		key, value, _ := strings.Cut(pair, "=")
		spec.Labels[key] = value
	}

	a.Set(k8s.NewNodeMetadata(id, spec))
}

func (a *agent) status() k8s.NodeStatusSpec {
	return *kit.Get[*k8s.NodeStatus](a.Runtime, k8s.NodeStatusID).TypedSpec()
}

func (a *agent) pods() []*k8s.PodStatus {
	list, err := safe.StateListAll[*k8s.PodStatus](a.t.Context(), a.State())
	require.NoError(a.t, err)

	return slices.Collect(list.All())
}

func (a *agent) warnings() string {
	return strings.Join(kit.Get[*runtime.ControllerStatus](a.Runtime, nodeControllerName).TypedSpec().Warnings, "\n")
}

// onServer changes the server's state, and waits until the agent has reacted.
func (a *agent) onServer(act func()) {
	a.api.with(act)
	a.Settle()
}

func (a *agent) editNode(edit func(*corev1.Node)) {
	a.onServer(func() {
		edit(&a.api.node)
		a.api.record("nodes", watch.Modified, &a.api.node)
	})
}

func (a *agent) object() (node *corev1.Node) {
	a.Settle()
	a.api.with(func() { node = a.api.node.DeepCopy() })

	return node
}

func (a *agent) fault(fault func(request, body string) *apierrors.StatusError) {
	a.api.with(func() { a.api.fault = fault })
}

// setDown also closes the open connections.
func (a *agent) setDown(down bool) {
	a.onServer(func() {
		if a.api.down = down; down {
			for conn := range a.api.conns {
				_ = conn.(*tls.Conn).NetConn().Close()
			}
		}
	})
	a.Advance(10 * time.Second) // longer than the longest backoff
}

// requests counts the requests since the last call, by method and path.
func (a *agent) requests() map[string]int {
	counts := map[string]int{}

	a.api.with(func() {
		for _, request := range a.api.requests {
			counts[request]++
		}

		a.api.requests = nil
	})

	return counts
}

// events formats each Event as "Type Reason: message".
func (a *agent) events() (texts []string) {
	a.Settle()
	a.api.with(func() {
		for _, e := range a.api.events {
			texts = append(texts, e.Type+" "+e.Reason+": "+e.Message)
		}
	})

	return texts
}
