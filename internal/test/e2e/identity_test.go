//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/testpki"
)

const (
	pki               = "/var/lib/kubelet/pki/"
	clientCertificate = pki + "kubelet-client-current.pem"
)

func TestTheNodesName(t *testing.T) {
	underEachRunner(t, sandbox.HostOptions{Name: "name"}, func(t *testing.T, n *node, use installer) {
		use(n, currentVersion())

		pid := n.join()
		identity := n.sh("cat " + clientCertificate)

		t.Log("A new kernel hostname is reported, and the name is kept, also after a restart")
		n.sh("hostname other")
		n.prints("keelson status", `the hostname is now "other", but the node keeps the name "`+n.Name+`"`)
		n.sh("systemctl restart %s", rig.Unit)
		assert.Equal(t, pid, n.healthy())

		t.Log("The config renames it")
		n.sh("hostname %s", n.Name)
		n.write("patches/name.yaml", "machine: {network: {hostname: "+n.Name+".example}, kubelet: {registerWithFQDN: true}}")
		n.apply()
		n.ready(n.Name + ".example")
		assert.Equal(t, identity, n.sh("cat %s.aside-*", clientCertificate))

		t.Log("Going back to the old name needs no token")
		n.write("patches/name.yaml", "cluster: {token: ''}")
		n.apply()
		assert.Equal(t, identity, n.sh("cat "+clientCertificate))
	})
}

func TestTheNodesCertificates(t *testing.T) {
	underEachRunner(t, sandbox.HostOptions{Name: "certs"}, func(t *testing.T, n *node, use installer) {
		use(n, currentVersion())

		t.Log("An expired serving certificate that a kubelet generated is replaced, and an invalid token is reported")

		certificate, key := testpki.NewCA(n.Name+"-ca@1600000000").Issue(n.Name+"@1600000000", time.Now().Add(-time.Hour))
		n.must(n.WriteFile(pki+"kubelet.crt", []byte(certificate), 0o644))
		n.must(n.WriteFile(pki+"kubelet.key", []byte(key), 0o600))
		n.write("patches/token.yaml", "cluster: {token: abcdef.0000000000000000}")
		n.start()
		n.firstLine("the cluster refuses the bootstrap token")
		assert.Contains(t, n.sh("keelson status || true"), fmt.Sprint("Serving cert   expires ", time.Now().AddDate(0, 0, 365).Format("2006-")))

		n.sh("rm /etc/keelson/patches/token.yaml")
		n.apply()
		n.ready(n.Name)

		t.Log("A new endpoint and CA bundle go into the kubeconfig, and the identity stays")

		identity, other := n.sh("cat "+clientCertificate), testpki.NewCA("other")
		n.write("patches/cluster.yaml", fmt.Sprintf("cluster: {controlPlane: {endpoint: %q}, acceptedCAs: [{crt: %q}]}", n.rig.Cluster.Endpoint+"/", other.PEM))
		n.apply()
		assert.Contains(t, n.sh("cat /etc/kubernetes/kubeconfig-kubelet"), n.rig.Cluster.Endpoint+`/"`)
		assert.Equal(t, identity, n.sh("cat "+clientCertificate))
		n.sh("kubectl --kubeconfig /etc/kubernetes/kubeconfig-kubelet get node %s", n.Name)

		t.Log("An expired client certificate needs a token, and bootstraps again once there is one")

		certificate, key = other.Issue("system:node:"+n.Name, time.Now().Add(-time.Hour))
		n.write("patches/token.yaml", "cluster: {token: ''}")
		n.apply()
		n.sh("keelson service stop")
		n.must(n.WriteFile(clientCertificate, []byte(certificate+key), 0o600))
		n.sh("keelson service start")
		n.firstLine("waiting for a new token in cluster.token: the client certificate expired")
		n.sh("rm /etc/keelson/patches/token.yaml")
		n.apply()

		t.Log("A certificate that none of the config's CAs signed is backed up, and the kubelet bootstraps again")

		certificate, key = other.Issue("system:node:"+n.Name, time.Now().Add(time.Hour))
		n.must(n.WriteFile(clientCertificate, []byte(certificate+key), 0o600))
		n.sh("rm /etc/keelson/patches/cluster.yaml")
		n.apply()
		assert.Contains(t, n.sh("cat %s.aside-*", clientCertificate), certificate)
		n.sh("kubectl --kubeconfig /etc/kubernetes/kubeconfig-kubelet get node %s", n.Name)

		t.Log("A serving request that nobody approves shows in the status, and the kubelet stays healthy")
		n.patch("serving", "extraArgs: {rotate-server-certificates: true}")
		n.sh("keelson apply")
		n.firstLine("waiting for a serving certificate: the request has not been approved")

		pid := n.sh("keelson get service -o jsonpath={.spec.pid}")
		n.prints(fmt.Sprintf(`export KUBECONFIG=%s; kubectl get csr | awk '/system:node:%s .*Pending/ {print $1}' | xargs kubectl certificate approve`, n.rig.Cluster.Kubeconfig, n.Name), "approved")
		assert.Equal(t, pid, fmt.Sprint(n.healthy()))
	})
}
