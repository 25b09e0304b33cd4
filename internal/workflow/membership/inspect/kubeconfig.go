package inspect

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// readKubeconfig reads the endpoint, the CA, the client certificate and the node name in that certificate.
func (k *Kubelet) readKubeconfig() error {
	var file clientcmdv1.Config

	name := k.flagPath("kubeconfig")
	if text, _ := os.ReadFile(name); yaml.Unmarshal(text, &file) != nil || len(file.Clusters) != 1 || len(file.AuthInfos) != 1 {
		return fmt.Errorf("%s must contain exactly one cluster and one user; if the node has not joined yet, use `keelson join`", name)
	}

	effective, err := k.Effective()
	if err != nil {
		return err
	}

	cluster, user := file.Clusters[0].Cluster, file.AuthInfos[0].AuthInfo
	pem := func(inline []byte, path string) []byte {
		if len(inline) == 0 {
			inline, _ = os.ReadFile(resolve(filepath.Dir(name), path))
		}

		return inline
	}

	// Keelson uses one CA bundle for both the API server and the kubelet's clients.
	k.Endpoint = cluster.Server
	k.CA = certs.Parse(slices.Concat(pem(cluster.CertificateAuthorityData, cluster.CertificateAuthority), []byte("\n"), pem(nil, effective.Authentication.X509.ClientCAFile)))

	// With certificate rotation, the kubelet uses its current certificate instead of the one in the kubeconfig.
	k.Credential, err = os.ReadFile(filepath.Join(cmp.Or(k.flagPath("cert-dir"), kubelet.CertDir), "kubelet-client-current.pem"))
	if err != nil || !effective.RotateCertificates {
		k.Credential = pem(user.ClientCertificateData, user.ClientCertificate)
		if user.ClientKey == "" || user.ClientKey != user.ClientCertificate {
			k.Credential = slices.Concat(k.Credential, []byte("\n"), pem(user.ClientKeyData, user.ClientKey))
		}
	}

	if k.KeyPair, err = tls.X509KeyPair(k.Credential, k.Credential); err != nil {
		return fmt.Errorf("%s has no usable client certificate and key; join this host again with `keelson join`", name)
	}

	leaf, isNode := k.KeyPair.Leaf, false
	if k.Name, isNode = strings.CutPrefix(leaf.Subject.CommonName, "system:node:"); !isNode || leaf.NotAfter.Before(time.Now()) {
		return fmt.Errorf("the kubelet's client certificate (for %q, valid until %s) is expired or is not a node certificate; join this host again with `keelson join`",
			leaf.Subject.CommonName, leaf.NotAfter.Format(time.DateTime))
	}

	return nil
}
