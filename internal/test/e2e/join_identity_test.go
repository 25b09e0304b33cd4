//go:build linux && e2e

package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// expireCertificate restarts the kubelet with an expired certificate in a plain file, and returns that.
func (n *node) expireCertificate(name string) string {
	expired, err := n.rig.Cluster.NodeCredential(name, time.Now().Add(-time.Minute))
	n.must(err)

	n.sh("keelson service stop; rm %skubelet-client-*", pki)
	n.putFile(clientCertificate, string(expired))
	n.sh("keelson service start")

	return strings.TrimSpace(string(expired))
}

func joinUnderAName(t *testing.T, s *site, line string) {
	line = strings.Replace(line, "kubeadm", "keelson", 1)

	n := s.host(t, sandbox.HostOptions{Name: "Web-1.dc.example"})
	n.hostConfig("probation: 1s")
	n.sh("echo 0 > /proc/sys/net/ipv4/ip_forward")
	n.start()

	t.Log("The name is the whole hostname, and a failed host check is listed")

	out := n.sh("%s 2>&1", line)
	assert.Contains(t, out, "Joined as the Node web-1.dc.example,")
	assert.Contains(t, out, "Warning: host check ip-forwarding: ")
	n.ready("web-1.dc.example")

	t.Log("Only a reset allows another name")
	assert.Contains(t, n.fails(line+" --node-name web-1"), "has joined as the Node web-1.dc.example; leave out --node-name")
	n.sh("keelson reset --yes --force")
	n.hostConfig("probation: 1s")
	assert.Contains(t, n.sh("%s --node-name Web-1", line), "Joined as the Node web-1,")

	t.Log("A node with a short name and the config of the first release keeps that name, even without its certificate")
	n.sh("sed -i '/^machine:/,/hostname:/d' /etc/keelson/config.yaml; keelson apply")
	assert.NotContains(t, n.sh("cat /etc/keelson/config.yaml"), "machine")
	assert.Contains(t, n.sh("%s", line), "already joined as the Node web-1,")
	n.sh("sed -i 's/token: .*/token: abcdef.0123456789abcdef/' /etc/keelson/config.yaml; keelson apply")
	n.sh("keelson service stop; rm %skubelet-client-*; keelson service start", pki)
	n.firstLine("the cluster refuses the bootstrap token")
	assert.Contains(t, n.sh("%s", line), "Joined as the Node web-1,")
}

func joinWhenAdoptedAndExpired(t *testing.T, s *site, line string) {
	n := s.kubeadmHost(t, sandbox.HostOptions{Name: "expired"}, "/etc/systemd/system")
	n.hostConfig("probation: 1s")
	n.sh("systemctl add-wants multi-user.target %s; %s", rig.Unit, line+anyHost)
	n.ready(n.Name)
	n.runPod()
	n.start()
	n.sh("keelson adopt")

	containers, expired := n.containers(n.Name), n.expireCertificate(n.Name)
	n.firstLine("run `keelson join` with a new token")

	assert.Contains(t, n.sh("%s --wait ready", strings.Replace(line, "kubeadm", "keelson", 1)), "Joined as the Node expired, which is Ready.")
	n.sh("kubectl --kubeconfig /etc/kubernetes/kubeconfig-kubelet get node %s", n.Name)
	assert.NotEqual(t, expired, n.sh("cat "+clientCertificate))
	assert.Equal(t, expired, n.sh("cat %s.aside-*", clientCertificate))
	assert.Equal(t, containers, n.containers(n.Name))
}
