// Package testpki makes certificates for tests. Its functions panic on errors, which only a bad template can cause.
package testpki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"github.com/siderolabs/gen/ensure"
)

// CA signs certificates.
type CA struct {
	// PEM is the CA's certificate.
	PEM    string
	KeyPEM string

	certificate *x509.Certificate
	key         crypto.PrivateKey
}

// NewCA makes a CA that never expires.
func NewCA(name string) *CA {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	key := newKey()
	self := &CA{certificate: template, key: key}

	return ensure.Value(ParseCA(self.sign(template, key)))
}

// ParseCA reads a CA's certificate and key from PEM.
func ParseCA(certificate, key string) (*CA, error) {
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))

	return &CA{PEM: certificate, KeyPEM: key, certificate: pair.Leaf, key: pair.PrivateKey}, err
}

// Issue returns a certificate and its key, in PEM.
func (ca *CA) Issue(name string, expires time.Time) (certificate, key string) {
	return ca.IssueFrom(&x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: expires})
}

// IssueFrom is Issue for a certificate that needs more than a name.
func (ca *CA) IssueFrom(template *x509.Certificate) (certificate, key string) {
	return ca.sign(template, newKey())
}

func (ca *CA) sign(template *x509.Certificate, private *ecdsa.PrivateKey) (certificate, key string) {
	return encode("CERTIFICATE", ensure.Value(x509.CreateCertificate(rand.Reader, template, ca.certificate, private.Public(), ca.key))),
		encode("PRIVATE KEY", ensure.Value(x509.MarshalPKCS8PrivateKey(private)))
}

func newKey() *ecdsa.PrivateKey { return ensure.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
