// Package certs reads X.509 certificates.
package certs

import (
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
