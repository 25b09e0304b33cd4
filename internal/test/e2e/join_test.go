//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// files lists the files that a join could write, with their modification times.
func (n *node) files() string {
	return n.sh("find /etc/keelson /etc/kubernetes /var/lib/kubelet/pki /var/lib/keelson/revisions -type f -printf '%%p %%T@\\n' 2>/dev/null | sort")
}

func joinAndReset(t *testing.T, s *site, _ string) {
	// This test deletes its token, so it creates its own.
	kubeadmLine := s.admin.sh("kubeadm token create --print-join-command --kubeconfig ~/.kube/config")
	line := strings.Replace(kubeadmLine, "kubeadm", "keelson", 1)
	words := strings.Fields(line)
	endpoint, token, hash := words[2], words[4], words[6]
	wrongPin := strings.Replace(line, hash, "sha256:"+strings.Repeat("0", 64), 1)

	// The host's cgroup driver differs from the one in the cluster's settings.
	n := s.host(t, sandbox.HostOptions{Name: "joiner", SystemdCgroups: true})
	n.start()

	for command, want := range map[string]string{
		wrongPin: "does not match the given hash: it has " + hash,
		strings.Replace(line, token, "abcdef.0123456789abcdef", 1):      "refuses the token abcdef.***",
		strings.Replace(line, endpoint, endpoint+"0 --timeout 2s", 1):   "cannot reach " + endpoint + "0: connection refused",
		line + " -p 'machine: {kubelet: {extraConfig: {maxPod: 5}}}'":   `did you mean "maxPods"`,
		line + " -p 'machine: {kubelet: {skipNodeRegistration: true}}'": "would never join",
	} {
		out := n.fails(command)
		assert.Contains(t, out, "nothing has changed")
		assert.Contains(t, out, want)
		assert.Empty(t, n.files())
	}

	// A kubelet that cannot start leaves the join pending, and the next join replaces its files.
	assert.Contains(t, n.fails(line+" --timeout 3s -p '{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, kubeletBinary: /none}'"), "The agent keeps trying")

	n.putFile("/token", token+"\n")
	n.putFile("/rack.yaml", "machine: {nodeLabels: {example.com/rack: a}}\n---\n{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, probation: 1s}")
	line = fmt.Sprintf("keelson join %s --token-file /token --discovery-token-ca-cert-hash %s --wait ready -p /rack.yaml", endpoint, hash)

	assert.Equal(t, "Joined as the Node joiner, which is Ready.", n.sh("%s", line))
	assert.Equal(t, "a True", s.admin.sh(`kubectl get node joiner -o jsonpath='{.metadata.labels.example\.com/rack} {.status.conditions[?(@.type=="Ready")].status}'`))
	assert.Equal(t, "00-cluster.yaml\n01-join-rack.yaml", n.sh("ls /etc/keelson/patches"))
	assert.Contains(t, n.sh("cat /etc/keelson/patches/00-cluster.yaml"), "- 10.244.0.0/17")
	assert.NotContains(t, n.AgentLog(n.ctx()), token)
	n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 77 && c.ClusterDomain == "site.test" })

	twin := s.host(t, sandbox.HostOptions{Name: "twin", NoContainerd: true})
	twin.start()
	assert.Contains(t, twin.fails(strings.Replace(kubeadmLine, "kubeadm", "keelson", 1)+" --node-name Joiner"), "another host is Ready as the Node joiner")

	// A repeated join changes nothing, even if the token has been deleted.
	s.admin.sh("kubectl -n kube-system delete secret bootstrap-token-%s", token[:6])
	n.prints("kubectl --kubeconfig /etc/kubernetes/bootstrap-kubeconfig get --raw /version", "must be logged in")

	pid := n.healthy()
	n.prints("cat /var/lib/keelson/revisions/*", `"stage":"kept"`)
	n.prints("ls /var/lib/kubelet/pki", "keelson-cluster-ca.pem")
	before := n.files()

	assert.Contains(t, n.sh("%s", line), "Nothing has changed")
	assert.Contains(t, n.fails(wrongPin), "run `keelson reset` first")
	assert.Equal(t, before, n.files())
	assert.Equal(t, pid, n.healthy())

	// If the certificate has expired, a join replaces only the token.
	n.sh("echo '# an edit' >> /etc/keelson/config.yaml; keelson apply")
	expired := n.expireCertificate(n.Name)
	n.firstLine("the cluster refuses the bootstrap token")

	token = strings.Fields(s.admin.sh("keelson cluster token"))[4]
	n.putFile("/token", token)
	assert.Contains(t, n.sh("%s", line), "Joined as the Node joiner")
	n.sh("grep %s /etc/keelson/config.yaml; grep 'an edit' /etc/keelson/config.yaml", token)
	assert.Contains(t, n.sh("cat %s.aside-*", clientCertificate), expired)

	resetAndJoinAgain(t, n, line)
}

func resetAndJoinAgain(t *testing.T, n *node, line string) {
	const checksums = "sha256sum /var/lib/kubelet/pki/%s | cut -c -64"

	n.runPod()
	n.sh("keelson patch --name static -p 'machine: {pods: [%s]}'", staticPod("static"))
	n.runs("static-joiner", 2)

	identity := n.sh(checksums, "kubelet-client-current.pem")

	assert.Contains(t, n.sh("keelson reset 2>&1 || echo exit $?"), "give --yes")
	assert.Contains(t, n.fails("echo n | script -qec 'keelson reset' /dev/null"), "not confirmed")
	require.Len(t, n.kubelets(), 1)
	n.reports("Healthy")

	out := n.sh("echo y | script -qec 'keelson reset' /dev/null")
	assert.Contains(t, out, "This removes joiner from its cluster")
	assert.Contains(t, out, "kubectl delete node joiner")
	assert.Zero(t, n.condition())

	_, err := n.rig.Cluster.Core().Pods("default").Get(n.ctx(), n.Name, metav1.GetOptions{})
	require.ErrorContains(t, err, "not found", "the drain has evicted it")
	assert.Empty(t, n.kubelets())
	assert.Empty(t, n.sh("ctr -n k8s.io tasks ls -q; find /etc/kubernetes -type f; ls /etc/keelson | grep -v ^reset- || true"))
	assert.Contains(t, n.sh(checksums, "reset-*/kubelet-client-2*.pem"), identity)
	n.sh("test -f /etc/keelson/reset-*/config.yaml -a -f /etc/keelson/reset-*/patches/static.yaml -a -d /var/lib/keelson/reset-*/revisions")

	// Without a restart, the agent behaves like a newly installed one.
	n.firstLine("/etc/keelson/config.yaml")
	n.prints("for type in kubeletspec kubeletsecrets machineconfig revisions nodestatus pods; do keelson get $type -o json; done | grep -c metadata", "0")
	assert.Contains(t, n.sh("keelson reset --yes"), "Nothing has changed")

	assert.Contains(t, n.sh("%s 2>&1", line), "the Node is cordoned")
	assert.NotEqual(t, identity, n.sh(checksums, "kubelet-client-current.pem"))
	n.healthy()
	assert.Regexp(t, "(?s)JoinRequested.*RequestCompleted.*ResetRequested +- +root ran.*KubeletStopped.*`keelson reset` has completed.*JoinRequested.*`keelson join` has completed", n.sh("keelson events"))

	// A second reset finishes one that a crash interrupted.
	n.sh("keelson reset --yes &> /dev/null & while [ -e /etc/keelson/config.yaml ]; do :; done; systemctl kill --kill-who=main --signal=KILL %s", rig.Unit)
	n.prints("systemctl is-active "+rig.Unit, "failed")
	n.start()
	n.sh("keelson reset --yes; test ! -e /var/lib/kubelet/pki/kubelet-client-current.pem")
	assert.Empty(t, n.kubelets())
}
