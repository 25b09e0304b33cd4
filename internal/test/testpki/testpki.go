// Package testpki makes certificates for tests. Its functions panic on errors, which only a bad template can cause.
package testpki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	"github.com/siderolabs/gen/ensure"

	"github.com/keelson-project/keelson/internal/base/certs"
)

// CA signs certificates.
type CA struct {
	// PEM is the CA's certificate, and KeyPEM its key.
	PEM, KeyPEM string

	signer tls.Certificate
}

// NewCA makes a CA that never expires.
func NewCA(name string) *CA {
	return ensure.Value(ParseCA(issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)))
}

// ParseCA reads a CA's certificate and key from PEM.
func ParseCA(certificate, key string) (*CA, error) {
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))

	return &CA{PEM: certificate, KeyPEM: key, signer: pair}, err
}

// Issue returns a certificate and its key, in PEM.
func (ca *CA) Issue(name string, expires time.Time) (certificate, key string) {
	return ca.IssueFrom(&x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: expires})
}

// IssueFrom is Issue for a certificate that needs more than a name.
func (ca *CA) IssueFrom(template *x509.Certificate) (certificate, key string) {
	return issue(template, &ca.signer)
}

func issue(template *x509.Certificate, signer *tls.Certificate) (string, string) {
	certificate, key, err := certs.Issue(template, signer)
	ensure.NoError(err)

	return string(certificate), string(key)
}
