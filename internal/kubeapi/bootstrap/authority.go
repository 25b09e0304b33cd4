package bootstrap

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
)

// ParsePin checks the hash of a CA's public key, and returns it as Authorities.Pins would.
func ParsePin(text string) (string, error) {
	if pin := strings.ToLower(strings.TrimSpace(text)); regexp.MustCompile(`^sha256:[0-9a-f]{64}$`).MatchString(pin) {
		return pin, nil
	}

	return "", errors.New(`a CA's hash is "sha256:" and 64 hexadecimal digits; copy it from what ` + "`keelson cluster token` prints")
}

// Authorities is a bundle of CA certificates.
type Authorities []*x509.Certificate

// ParseAuthorities takes each certificate in PEM text once, and passes over anything else.
func ParseAuthorities(text string) Authorities {
	var found Authorities

	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && !slices.ContainsFunc(found, certificate.Equal) {
			found = append(found, certificate)
		}
	}

	return found
}

// PEM encodes the bundle.
func (a Authorities) PEM() string {
	var text []byte
	for _, certificate := range a {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}

	return string(text)
}

func pinOf(certificate *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo))
}

// Pins returns the hash of each.
func (a Authorities) Pins() []string { return xslices.Map(a, pinOf) }

// Pinned returns those that have one of these hashes.
func (a Authorities) Pinned(pins []string) Authorities {
	return xslices.Filter(a, func(certificate *x509.Certificate) bool { return slices.Contains(pins, pinOf(certificate)) })
}

func (a Authorities) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range a {
		pool.AddCert(certificate)
	}

	return pool
}
