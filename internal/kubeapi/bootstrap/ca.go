package bootstrap

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/client-go/util/cert"
)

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

func (b CABundle) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range b {
		pool.AddCert(certificate)
	}

	return pool
}
