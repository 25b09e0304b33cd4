package nodecheck

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func connected() k8s.NodeStatusSpec {
	return k8s.NodeStatusSpec{
		Nodename: "node", Conditions: []k8s.NodeCondition{{Type: "Ready", Status: "True"}},
		Addresses: []k8s.NodeAddress{{Type: "Hostname", Address: "node"}, {Type: "InternalIP", Address: "127.0.0.1"}},
	}
}

// newTarget is a connected node whose kubelet started a minute ago, with these JSON fields in its config.
func newTarget(t *testing.T, format string, args ...any) target {
	l, err := launch.New(k8s.KubeletSpecSpec{
		Version: "1.34.3", Args: []string{"--hostname-override=node", "--kubeconfig=/k"}, Config: k8s.Document("{" + fmt.Sprintf(format, args...) + "}"),
	}, k8s.KubeletSecretsSpec{}, nil)
	require.NoError(t, err)

	st := state.WrapCore(engine.NewState())
	require.NoError(t, st.Create(t.Context(), k8s.NewNodeStatus(connected())))
	require.NoError(t, st.Create(t.Context(), runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{Started: time.Now().Add(-time.Minute)})))

	return target{Node{State: st}, l}
}

func (r Result) String() string { return fmt.Sprint(r.Status, ": ", r.Message) }

func TestACanaryNeverTakesAPodsPlace(t *testing.T) {
	s := nodestate.Snapshot{Node: connected(), Pods: map[string]k8s.PodStatusSpec{"a/running": {}, "a/pending": {}, "a/done": {Phase: "Succeeded"}}}
	sandboxes := map[string]cri.Sandbox{"a/running": {Ready: true}, "a/unmirrored": {Ready: true}, "a/done": {}}
	obstacle := func(settings string, sources Result) string {
		return newTarget(t, `"staticPodPath":"/m",%s`, settings).canaryObstacle(s, sandboxes, sources)
	}

	assert.Empty(t, obstacle(`"maxPods":8`, ok("")))
	assert.Equal(t, "3 of the node's 7 pod slots are taken", obstacle(`"maxPods":7`, ok("")))
	assert.Contains(t, obstacle(`"maxPods":8`, failed("")), "pod source")
	assert.Contains(t, newTarget(t, "").canaryObstacle(s, sandboxes, ok("")), "reads no static pods")

	s.Node.Capacity = map[string]string{"cpu": "2"}
	assert.Equal(t, "3 of the node's 6 pod slots are taken", obstacle(`"podsPerCore":3`, ok("")))

	s.Node.Stale = true
	assert.Contains(t, obstacle(`"maxPods":8`, ok("")), "not connected")
}

func TestKubeletAPI(t *testing.T) {
	certificate := filepath.Join(t.TempDir(), "client.pem")
	ca := testpki.NewCA("cluster")
	require.NoError(t, os.WriteFile(certificate, []byte(ca.PEM+ca.KeyPEM), 0o600))

	for _, test := range []struct {
		code           int
		settings, want string
	}{
		{http.StatusForbidden, "", "ok: the kubelet answers at 127.0.0.1:"},
		{http.StatusUnauthorized, "", "failed: .* does not accept client certificates"},
		{http.StatusInternalServerError, "", "failed: .* answers 500"},
		{0, "", "failed: .*connection refused"},
		{http.StatusForbidden, `,"enableDebuggingHandlers":false`, "warning: enableDebuggingHandlers is false"},
		{0, `,"enableDebuggingHandlers":false`, "failed"},
		{0, `,"enableServer":false`, "warning: enableServer is false"},
		{0, `,"serverTLSBootstrap":true`, "warning: .*approved"},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(test.code) }))
		server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		server.StartTLS()

		if test.code == 0 {
			server.Close()
		}

		_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
		node := newTarget(t, `"port":%s%s`, port, test.settings)
		node.CertificateFile = certificate

		assert.Regexp(t, test.want, node.checkAPI(t.Context()).String())
		server.Close()
	}
}

func TestHeartbeat(t *testing.T) {
	check := func(age time.Duration, settings string) string {
		node := newTarget(t, "%s", settings)
		node.LeaseRenewed = func(context.Context) (time.Time, error) { return time.Now().Add(-age), nil }

		return node.checkHeartbeat(t.Context()).String()
	}

	assert.Regexp(t, "ok: .* is due every 10s", check(9*time.Second, ""))
	assert.Regexp(t, "failed: the kubelet has not renewed its Lease", check(30*time.Second, ""))
	assert.Regexp(t, "warning: .*only every 15m", check(30*time.Second, `"nodeLeaseDurationSeconds":3600`))
	assert.Regexp(t, "failed", check(2*time.Minute, `"nodeLeaseDurationSeconds":3600`), "that was the previous kubelet")

	fresh := newTarget(t, `"nodeLeaseDurationSeconds":3600`)
	fresh.LeaseRenewed = func(context.Context) (time.Time, error) {
		return time.Time{}, fmt.Errorf("the API server: %w", apierrors.NewNotFound(schema.GroupResource{Resource: "leases"}, "node"))
	}
	assert.Regexp(t, "warning: the Node has just registered", fresh.checkHeartbeat(t.Context()).String())

	fresh.Settings.NodeLeaseDurationSeconds = 40
	assert.Regexp(t, "failed: .*not found", fresh.checkHeartbeat(t.Context()).String(), "the kubelet has had enough time")

	away := newTarget(t, "")
	require.NoError(t, away.State.Destroy(t.Context(), k8s.NewNodeStatus(connected()).Metadata()))
	assert.Equal(t, "failed: the node cannot reach the API server", away.checkHeartbeat(t.Context()).String())
}

func TestPodSources(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "right" {
			w.WriteHeader(http.StatusForbidden)
		}

		_, _ = w.Write([]byte(map[string]string{"/list": `{"kind":"PodList"}`, "/page": "<html>"}[r.URL.Path]))
	}))
	defer server.Close()

	check := func(url, key string) string {
		return newTarget(t, `"staticPodURL":%q,"staticPodURLHeader":{"x-key":[%q]}`, url, key).checkPodSources(t.Context()).String()
	}

	assert.Regexp(t, "^ok", check(server.URL+"/list", "right"))
	assert.Regexp(t, "^ok", check(server.URL+"/empty", "right"))
	assert.Regexp(t, "^failed: .*does not serve a Pod", check(server.URL+"/page", "right"))
	assert.Regexp(t, "^failed: .*403", check(server.URL+"/list", "wrong"))

	server.Close()
	assert.Regexp(t, "^failed: staticPodListURL cannot be read: dial tcp [^?]*$", check(server.URL+"/?token=secret", "right"))
}

func TestReadiness(t *testing.T) {
	before := map[string]k8s.PodStatusSpec{"a/p": {UID: "1", Ready: true}}

	for want, now := range map[string]k8s.PodStatusSpec{
		"ok: 1 of 1 pods are Ready":                   {UID: "1", Ready: true},
		"failed: these pods are no longer Ready: a/p": {UID: "1"},
		"warning: these pods are not Ready: a/p":      {UID: "2"},
		"ok: 0 of 0 pods are Ready":                   {UID: "1", Terminating: true},
	} {
		assert.Equal(t, want, compareReadiness(before, map[string]k8s.PodStatusSpec{"a/p": now, nodestate.CanaryPrefix + "x": {}, "a/job": {Phase: "Succeeded"}}).String())
	}
}

func TestStaticPods(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	for name, text := range map[string]string{
		"a.yaml": "kind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: main}]}", "b.txt": "notes", ".a.yaml.swp": "", canaryFile: "{}",
		"c.json": `{"kind": "Pod", "metadata": {"name": "c"}}`,
		"d.yaml": "{kind: Pod, metadata: {name: d}}", // the kubelet reads a file that starts with a brace as JSON
		"e.yaml": "kind: Deployment\nmetadata: {name: e}",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}

	node := newTarget(t, `"staticPodPath":%q`, dir)
	manifests := node.manifests()
	require.Equal(t, []string{"default/a", "b.txt", "default/c", "d.yaml", "e.yaml"}, xslices.Map(manifests, manifest.id))
	assert.Contains(t, manifests[1].compare(cri.Sandbox{}, now).String(), "failed: "+dir+"/b.txt is not a valid Pod")

	const failure = `{"ts":%d,"msg":"Error syncing pod, skipping","pod":{"name":"%s-node"},"err":"failed: \"rpc error: code = Unknown desc = no such file\""}`

	for name, test := range map[string]struct {
		editedAgo, startedAgo time.Duration
		container             cri.Container
		policy                corev1.RestartPolicy
		logged, want          string
		pending               bool
	}{
		"running":              {time.Hour, time.Minute, cri.Container{Running: true}, "", "a", "ok", false},
		"being replaced":       {time.Second, time.Minute, cri.Container{Running: true}, "", "", "has not started it", true},
		"saved with no change": {50 * time.Second, time.Hour, cri.Container{Running: true}, "", "", "ok", false},
		"pulling":              {9 * time.Second, time.Second, cri.Container{}, "", "other", "main has not started", true},
		"stuck":                {time.Hour, time.Minute, cri.Container{}, "", "", "main has not started", false},
		"with an error":        {9 * time.Second, time.Second, cri.Container{}, "", "a", "failed: it is not running: no such file$", false},
		"crash looping":        {time.Hour, time.Minute, cri.Container{Running: true, Restarts: 3, Created: now}, "", "", "just been restarted", false},
		"exited":               {time.Hour, time.Minute, cri.Container{Exited: true}, "", "", "has exited", false},
		"completed":            {time.Hour, time.Minute, cri.Container{Exited: true}, corev1.RestartPolicyNever, "", "ok", false},
	} {
		m := manifests[0]
		m.modified, m.pod.Spec.RestartPolicy = now.Add(-test.editedAgo), test.policy
		sandboxes := map[string]cri.Sandbox{"default/a-node": {Created: now.Add(-test.startedAgo), Containers: map[string]cri.Container{"main": test.container}}}

		result := node.checkStaticPod(m, sandboxes, func() []logformat.Entry {
			return []logformat.Entry{logformat.Parse(fmt.Sprintf(failure, now.UnixMilli(), test.logged), now)}
		})
		assert.Regexp(t, test.want, result.String(), name)
		assert.Equal(t, test.pending, result.Pending, name)
	}
}

func TestCustomChecks(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	shell := func(script string) machineconfig.Check {
		return machineconfig.Check{Command: []string{"sh", "-c", script}, Timeout: time.Minute}
	}

	for want, check := range map[string]machineconfig.Check{
		"^ok: it exits with 0$":                                   shell("true"),
		"^failed: exit status 3: out\nerr$":                       shell("echo out; echo err >&2; exit 3"),
		"^failed: exit status 1: x{997}end$":                      shell("head -c 100000 /dev/zero | tr '\\0' x; printf end; false"),
		"^unknown: it did not end in 1ms$":                        {Command: []string{"sleep", "600"}, Timeout: time.Millisecond},
		"^failed: .*/absent: no such file":                        {Command: []string{"/absent"}, Timeout: time.Minute},
		"^ok: it answers 200 OK$":                                 {URL: server.URL, Timeout: time.Minute},
		"^failed: it answers 503 Service Unavailable: not ready$": {URL: server.URL + "/x", Timeout: time.Minute},
	} {
		assert.Regexp(t, want, Node{}.customChecks([]machineconfig.Check{check}, nil)[0].Run(t.Context()).String())
	}
}

func TestCustomChecksOfBothRevisionsApply(t *testing.T) {
	checks := Node{}.customChecks(
		[]machineconfig.Check{{Name: "same", Required: true}, {Name: "relaxed"}, {Name: "added", Required: true}},
		[]machineconfig.Check{{Name: "same", Required: true}, {Name: "relaxed", Required: true}, {Name: "removed", Required: true}})

	assert.Equal(t,
		[]string{"custom/same false", "custom/relaxed true", "custom/added false", "custom/relaxed/previous false", "custom/removed false"},
		xslices.Map(checks, func(c Check) string { return fmt.Sprint(c.Name, " ", c.Advisory) }))
}
