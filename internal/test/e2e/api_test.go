//go:build linux && e2e

package e2e_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// member is a user in the socket's group.
const member = "setpriv --reuid=65534 --regid=4242 --clear-groups "

// listeningNode serves the API on TCP and metrics. It has talosctl, grpcurl, prometheus, and a client config for each role in /tmp.
func listeningNode(t *testing.T) *node {
	talosctl, err := provision.Talosctl(t.Context(), os.Stderr)
	require.NoError(t, err)
	grpcurl, err := provision.Grpcurl(t.Context(), os.Stderr)
	require.NoError(t, err)
	prometheus, err := provision.Prometheus(t.Context(), os.Stderr)
	require.NoError(t, err)

	n := newNode(t, sandbox.HostOptions{Name: "api", Programs: []string{talosctl, grpcurl, prometheus}})
	n.sh(`echo keelson:x:4242: >> /etc/group
keelson pki init --dir /tmp/ca --host %s --out /etc/keelson/pki
for role in reader operator admin; do keelson pki client --dir /tmp/ca --role $role --name $role-1 --node %[1]s > /tmp/$role.yaml; done
for part in ca crt key; do awk -v key=$part: '$1 == key {print $2}' /tmp/reader.yaml | base64 -d > /tmp/reader.$part; done`, n.Address)
	n.must(n.WriteFile("/etc/systemd/system/"+rig.Unit+".d/listen.conf", []byte(
		"[Service]\nExecStart=\nExecStart=/usr/local/bin/keelsond --listen :50000 --pki-dir /etc/keelson/pki --metrics-listen :9100 --log-level debug\n"), 0o644))

	return n
}

func (n *node) scrape(path string) string { return n.get("http://127.0.0.1:9100" + path) }

// get makes a request from inside the host.
func (n *node) get(url string) string {
	transport := &http.Transport{DialContext: n.Dial, DisableKeepAlives: true}

	request, err := http.NewRequestWithContext(n.ctx(), http.MethodGet, url, nil)
	n.must(err)
	response, err := transport.RoundTrip(request)
	n.must(err)

	defer func() { _ = response.Body.Close() }()

	body, err := io.ReadAll(response.Body)
	n.must(err)

	return string(body)
}

func TestANodeIsInspectedSafely(t *testing.T) {
	t.Parallel()

	n := listeningNode(t)

	// This provider prints its secrets and an escape sequence, and the kubelet logs that output.
	n.must(n.WriteFile("/usr/local/lib/kubelet/credentialproviders/mine", []byte("#!/bin/sh\nprintf 'leaks %s %s \\033[2J' \"$1\" \"$TOKEN\" >&2\nexit 1\n"), 0o755))
	n.patch("secrets", `credentialProviderConfig: {providers: [{name: mine, apiVersion: credentialprovider.kubelet.k8s.io/v1,
  matchImages: [localhost], defaultCacheDuration: 1m, args: [planted-arg], env: [{name: TOKEN, value: planted-env}]}]},
  extraConfig: {staticPodURLHeader: {Authorization: [Bearer planted-header]}}, extraArgs: {manifest-url-header: "X:planted-flag", v: "4"}`)
	n.hostConfig(`staticPodListURL: "http://me:planted-password@127.0.0.1:1/pods?token=planted-query"`)
	n.write("patches/pod.yaml", "machine: {pods: [{metadata: {name: pulls}, spec: {containers: [{name: main, image: 'localhost/absent:1', env: [{name: A, value: planted-pod}]}]}}]}")
	n.join()

	useTalosctl(t, n)
	useGrpcurl(t, n)
	useRoles(t, n)
	findNoSecrets(t, n)
	readMetrics(t, n)
	raiseAlerts(t, n)

	t.Log("A restarted daemon masks the secrets in the old log from the first request")
	assert.NotContains(t, n.sh("systemctl restart %s; until keelson logs --client-config /tmp/operator.yaml; do :; done", rig.Unit), "planted-")
}

func useTalosctl(t *testing.T, n *node) {
	const talosctl = "talosctl --talosconfig /tmp/reader.yaml "

	address := n.Address.String()

	assert.Regexp(t, `NODE +NAMESPACE +TYPE +ID +VERSION +STATE +PID.*\n`+address+` +runtime +Service +kubelet +\d+ +running`, n.sh(talosctl+"get svc"))
	assert.Regexp(t, `kubeletspecs.k8s.keelson.dev .* spec`, n.sh(talosctl+"get rd"))
	assert.Contains(t, n.sh(talosctl+"get kubeletspec kubelet -o yaml"), "expectedNodename: "+n.Name)
	assert.Contains(t, n.fails(talosctl+"get machineconfig"), "needs the role admin")
	assert.Contains(t, n.sh("talosctl --talosconfig /tmp/admin.yaml get machineconfig -o yaml"), n.rig.Cluster.Token)
	assert.Contains(t, n.fails(talosctl+"--nodes 198.51.100.2 get svc"), "does not proxy calls")

	n.sh("systemd-run --unit=talosctl --property=DefaultDependencies=no --setenv=HOME=/tmp bash -c '%s get svc --watch -o yaml > /tmp/watched'", talosctl)
	n.prints("cat /tmp/watched", "state: running")
	n.sh("keelson pause --client-config /tmp/operator.yaml")
	n.prints("cat /tmp/watched", "paused: true")
	n.sh("systemctl stop talosctl; keelson resume")
}

func useGrpcurl(t *testing.T, n *node) {
	const local = "grpcurl -plaintext %s unix:///run/keelson/keelson.sock %s"

	remote := "grpcurl -cacert /tmp/reader.ca -cert /tmp/reader.crt -key /tmp/reader.key %s " + n.Address.String() + ":50000 %s"

	for _, grpcurl := range []string{local, member + local, remote} {
		assert.Subset(t, strings.Fields(n.sh(grpcurl, "", "list")), []string{"cosi.resource.State", "keelson.v1.NodeService", "grpc.health.v1.Health"})
		assert.Contains(t, n.sh(grpcurl, "", "grpc.health.v1.Health/Check"), "SERVING")
		assert.Contains(t, n.sh(grpcurl, "", "keelson.v1.NodeService/Status"), `"nodename": "`+n.Name)
		assert.Contains(t, n.sh(grpcurl, `-d '{"namespace": "k8s", "type": "Nodenames.k8s.keelson.dev"}'`, "cosi.resource.State/List"), "nodename: "+n.Name)
	}

	assert.Contains(t, n.sh(remote, "", "describe keelson.v1.NodeService.Apply"), "returns ( stream .keelson.v1.ApplyResponse )")
	assert.Contains(t, n.sh(remote+" 2>&1 || true", "", "keelson.v1.NodeService/Pause"), "PermissionDenied")
}

func useRoles(t *testing.T, n *node) {
	assert.Equal(t, "660 root keelson", n.sh("stat -c '%%a %%U %%G' /run/keelson/keelson.sock"))
	assert.Contains(t, n.fails("setpriv --reuid=65534 --regid=65534 --clear-groups keelson status"), "no permission to use /run/keelson/keelson.sock")
	assert.Regexp(t, `Caller +nobody\nRole +reader`, n.sh(member+"keelson version"))

	for _, command := range []string{"apply", "pause", "logs", "service stop", "drain", "get kubeletsecrets", "get spec --show-secrets", "explain maxPods --show-secrets"} {
		assert.Contains(t, n.fails(member+"keelson "+command), `but "nobody" has the role reader`)
	}

	assert.Contains(t, n.sh("keelson doctor --client-config /tmp/reader.yaml || true"), "runtime-socket")

	// Set the login UID as PAM does, if the kernel supports it.
	if _, err := os.Stat("/proc/self/loginuid"); err == nil {
		assert.Regexp(t, `Caller +nobody as root`, n.sh("echo -n 65534 > /proc/self/loginuid; keelson version"))
	}

	n.sh("keelson service restart --client-config /tmp/operator.yaml")
	n.prints("journalctl -u "+rig.Unit, `"method": "ControlService", "caller": "operator-1", "role": "operator", "from": "`+n.Address.String())
	n.prints("journalctl -u "+rig.Unit, `"method": "Apply", "caller": "nobody", "role": "reader"`)
}

// findNoSecrets reads through grpcurl, because the CLI does its own masking.
func findNoSecrets(t *testing.T, n *node) {
	n.prints("keelson logs --show-secrets", "leaks planted-arg planted-env")

	everything := func(as string) string {
		text := n.sh(`call() { %s grpcurl -plaintext -d "$2" unix:///run/keelson/keelson.sock $1 2>&1 || true; }
for method in Status Graph History Version; do call keelson.v1.NodeService/$method {}; done
for key in staticPodURL staticPodURLHeader staticPodURLHeader.Authorization --manifest-url-header; do call keelson.v1.NodeService/Explain '{"key": "'$key'"}'; done
keelson get rd -o 'jsonpath={.spec.defaultNamespace} {.spec.type}' | while read namespace type; do
  call cosi.resource.State/List '{"namespace": "'$namespace'", "type": "'$type'"}'
done`, as)

		for _, match := range regexp.MustCompile(`"protoSpec": "(.*)"`).FindAllStringSubmatch(text, -1) {
			decoded, err := base64.StdEncoding.DecodeString(match[1])
			require.NoError(t, err)

			text += strconv.Quote(string(decoded))
		}

		return text
	}

	token, asRoot := n.rig.Cluster.Token[7:], everything("")
	for _, secret := range []string{token, "planted-arg", "planted-env", "planted-header", "planted-flag", "planted-password", "planted-query", "planted-pod"} {
		assert.Contains(t, asRoot, secret, "the search can find it")
	}

	seen := everything(member) + n.sh("keelson logs --client-config /tmp/operator.yaml; keelson logs -o raw --client-config /tmp/operator.yaml")
	assert.Contains(t, seen, "leaks *** ***")

	t.Log("A refused config leaks neither secrets nor control characters")

	for _, broken := range []string{
		"cluster: {token: planted-token}",
		"cluster: {token: *planted-alias}",
		"cluster: {token: \"planted-unclosed}",
		"cluster: {controlPlane: {endpoint: 'ftp://me:planted-password2@host'}}",
		"machine: {kubelet: {credentialProviderConfig: {providers: [{name: mine, args: planted-scalar, env: [{name: A, value: [planted-list]}]}]}}}",
		"machine: {kubelet: {extraConfig: {staticPodURLHeader: {A: planted-bare}}, extraArgs: {manifest-url-header: planted-colonless}}}",
		`machine: {kubelet: {"\e[2J\nforged\u009b": 1}}`,
	} {
		n.write("patches/z.yaml", broken)
		seen += n.fails("keelson apply") + n.fails(member+"keelson status -o json") + n.sh(member+"keelson graph; keelson get controllers; keelson get revisions -o yaml --show-secrets")
	}

	seen += everything(member) + n.AgentLog(n.ctx()) + n.scrape("/metrics")
	assert.Empty(t, regexp.MustCompile(`.{0,200}(planted-|`+token+"|\x1b|\u009b|\nforged).{0,50}").FindAllString(seen, 10))

	n.sh("rm /etc/keelson/patches/z.yaml")
	n.apply()
}

func readMetrics(t *testing.T, n *node) {
	assert.Equal(t, "ok\nok\n", n.scrape("/healthz")+n.scrape("/readyz"))

	metrics := n.scrape("/metrics")

	for name, value := range map[string]string{
		`controller_reconciles_total{controller="runtime.KubeletController"}`:               `[1-9]\d*`,
		`controller_errors_total{controller="k8s.NodenameController"}`:                      `0`,
		`controller_reconcile_duration_seconds_sum{controller="runtime.KubeletController"}`: `\d.+`,
		`controller_state{controller="runtime.KubeletController",state="ready"}`:            `1`,

		`kubelet_healthy`:                  `1`,
		`kubelet_restarts_total`:           `1`,
		`changes_total{outcome="refused"}`: `7`,
		`changes_total{outcome="applied"}`: `1`,
		`node_stale`:                       `0`,

		`certificate_expiry_timestamp_seconds{certificate="api"}`:             `\d\.\d+e\+09`,
		`certificate_expiry_timestamp_seconds{certificate="kubelet-client"}`:  `\d\.\d+e\+09`,
		`certificate_expiry_timestamp_seconds{certificate="kubelet-serving"}`: `\d\.\d+e\+09`,
		`kubernetes_requests_total{code="200",method="GET"}`:                  `[1-9]\d*`,
	} {
		assert.Regexp(t, fmt.Sprintf(`(?m)^keelson_%s %s$`, regexp.QuoteMeta(name), value), metrics)
	}
}
