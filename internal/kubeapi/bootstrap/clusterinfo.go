package bootstrap

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/siderolabs/gen/xslices"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/internal/base/certs"
)

// The path of the public cluster-info ConfigMap, and the key of its kubeconfig.
const (
	InfoPath = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
	InfoKey  = "kubeconfig"
)

// Info is the content of cluster-info.
type Info struct {
	Endpoint string
	CA       CABundle
}

// ParseInfo parses the kubeconfig in cluster-info.
func ParseInfo(kubeconfig string) (Info, error) {
	var file clientcmdv1.Config

	if yaml.Unmarshal([]byte(kubeconfig), &file) == nil && len(file.Clusters) == 1 {
		endpoint, err := ParseEndpoint(file.Clusters[0].Cluster.Server)
		if ca := certs.Parse(file.Clusters[0].Cluster.CertificateAuthorityData); err == nil && len(ca) > 0 {
			return Info{endpoint, ca}, nil
		}
	}

	return Info{}, errors.New("cluster-info in kube-public must contain exactly one server and its CA; rewrite it with `keelson cluster prepare --endpoint HOST:PORT`")
}

// Kubeconfig is the inverse of ParseInfo. Tokens sign these exact bytes, so the format must not change.
func (i Info) Kubeconfig() string {
	return fmt.Sprintf("apiVersion: v1\nkind: Config\nclusters:\n- name: \"\"\n  cluster:\n    server: %q\n    certificate-authority-data: %s\n",
		i.Endpoint, base64.StdEncoding.EncodeToString(i.CA.PEM()))
}

// CABundle is a list of CA certificates.
type CABundle []*x509.Certificate

// PEM encodes the bundle.
func (b CABundle) PEM() []byte {
	text, _ := cert.EncodeCertificates(b...) // it writes to memory

	return text
}

// pinOf returns the hash of a CA's public key, in the format of --discovery-token-ca-cert-hash.
func pinOf(certificate *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo))
}

// Pins returns the public key hash of each certificate.
func (b CABundle) Pins() []string { return xslices.Map(b, pinOf) }

// Pinned returns the certificates that match one of the hashes.
func (b CABundle) Pinned(pins []string) CABundle {
	return xslices.Filter(b, func(certificate *x509.Certificate) bool { return slices.Contains(pins, pinOf(certificate)) })
}
