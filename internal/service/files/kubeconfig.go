package files

import (
	"encoding/base64"
	"fmt"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

// kubeconfig has the fields of a kubeconfig that the agent manages.
type kubeconfig struct {
	server, ca         string
	token, certificate string
}

// bytes must keep its format: a changed bootstrap kubeconfig can restart the kubelet.
func (k kubeconfig) bytes() []byte {
	user := fmt.Sprintf("{token: %q}", k.token)
	if k.certificate != "" {
		user = fmt.Sprintf("{client-certificate: %[1]q, client-key: %[1]q}", k.certificate)
	}

	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: cluster, user: kubelet}}]
clusters: [{name: cluster, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: kubelet, user: %s}]
`, k.server, base64.StdEncoding.EncodeToString([]byte(k.ca)), user)
}

// parseKubeconfig leaves out the token, and returns the zero value for damaged text.
func parseKubeconfig(text []byte) kubeconfig {
	var file clientcmdv1.Config
	if yaml.Unmarshal(text, &file) != nil || len(file.Clusters) != 1 || len(file.AuthInfos) != 1 {
		return kubeconfig{}
	}

	cluster := file.Clusters[0].Cluster

	return kubeconfig{server: cluster.Server, ca: string(cluster.CertificateAuthorityData), certificate: file.AuthInfos[0].AuthInfo.ClientCertificate}
}

// syncClusterAccess writes the cluster's CA and the two kubeconfigs.
func (u *update) syncClusterAccess() error {
	secrets := u.launch.Secrets

	if secrets.CA != "" && !u.tree.controlPlaneOwnsCA() {
		if _, err := u.write(kubelet.ClientCAPath, []byte(secrets.CA), 0o644); err != nil {
			return err
		}
	}

	if !u.launch.Registers() {
		return nil
	}

	if err := u.relink(); err != nil {
		return err
	}

	changed, err := u.write(kubelet.BootstrapKubeconfigPath, kubeconfig{server: secrets.Endpoint, ca: secrets.CA, token: secrets.BootstrapToken}.bytes(), 0o600)
	if err != nil {
		return err
	}

	if changed && !u.tree.Credentials(u.launch).ClientExpires.After(u.now) {
		u.Restart = "it has not joined yet, and the bootstrap token changed"
	}

	return u.syncKubeconfig()
}

// syncKubeconfig is needed because a kubelet that has a certificate never updates the server and CA in its kubeconfig.
// An identity that is about to be backed up keeps its kubeconfig, which records the cluster that it belongs to.
func (u *update) syncKubeconfig() error {
	text := u.tree.read(kubelet.KubeconfigPath)
	found, wanted := parseKubeconfig(text), kubeconfig{server: u.launch.Secrets.Endpoint, ca: u.launch.Secrets.CA, certificate: clientCertificate}

	if found == wanted || !u.tree.identity().matches(u.launch) {
		return nil
	}

	// A kubelet that bootstraps rewrites the file in place, so it is empty for a moment.
	if beingWritten := u.kubeletRuns && len(text) == 0; text != nil && found == (kubeconfig{}) && !beingWritten {
		if err := u.setAside(kubelet.KubeconfigPath, "it was written again"); err != nil {
			return err
		}
	}

	_, err := u.write(kubelet.KubeconfigPath, wanted.bytes(), 0o600)

	return err
}
