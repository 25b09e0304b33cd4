package files

import (
	"os"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

// ControlPlaneFile returns a file which shows that kubeadm runs a control plane on this host, or "".
// The key counts because an upgrade, or an operator, takes the manifests away for a while.
func (t Tree) ControlPlaneFile() string {
	for _, name := range []string{kubelet.ManifestsDir + "/etcd.yaml", kubelet.ManifestsDir + "/kube-apiserver.yaml", "/etc/kubernetes/pki/apiserver.key"} {
		if t.exists(name) {
			return name
		}
	}

	return ""
}

// controlPlaneOwnsCA reports whether the kubelet's client CA file is also the one that the API server trusts, and
// that the controller manager signs with. The agent then never writes, moves or removes it.
func (t Tree) controlPlaneOwnsCA() bool {
	return t.ControlPlaneFile() != "" && t.exists(kubelet.ClientCAPath)
}

func (t Tree) exists(name string) bool {
	_, err := os.Lstat(t.path(name))

	return err == nil
}
