// Package certs reads and creates X.509 certificates.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
)

// Parse returns each certificate in PEM text once, in order. It skips other blocks, such as keys.
func Parse(text []byte) []*x509.Certificate {
	var found []*x509.Certificate

	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && !slices.ContainsFunc(found, certificate.Equal) {
			found = append(found, certificate)
		}
	}

	return found
}

// Issue returns a certificate and its new ECDSA key, in PEM. With a nil signer it is self-signed.
func Issue(template *x509.Certificate, signer *tls.Certificate) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}

	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}

	certificate, err = x509.CreateCertificate(rand.Reader, template, signer.Leaf, private.Public(), signer.PrivateKey)
	if err != nil {
		return nil, nil, err
	}

	key, err = x509.MarshalPKCS8PrivateKey(private)

	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
}
