// Package testpki makes certificates for tests.
package testpki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"github.com/siderolabs/gen/ensure"
)

// CA signs certificates.
type CA struct {
	PEM string

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewCA makes a CA that never expires.
func NewCA(name string) *CA {
	key := ensure.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := ensure.Value(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))

	return &CA{PEM: encode("CERTIFICATE", der), certificate: ensure.Value(x509.ParseCertificate(der)), key: key}
}

// Issue returns a certificate and its key, in PEM.
func (ca *CA) Issue(name string, expires time.Time) (certificate, key string) {
	private := ensure.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: expires}

	return encode("CERTIFICATE", ensure.Value(x509.CreateCertificate(rand.Reader, template, ca.certificate, private.Public(), ca.key))),
		encode("PRIVATE KEY", ensure.Value(x509.MarshalPKCS8PrivateKey(private)))
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
