// Package pki creates and reads the certificates that secure the API on TCP.
package pki

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
)

// The files of a PKI directory. The daemon reads all but the CA's key.
const (
	CAFile        = "ca.crt"
	CAKeyFile     = "ca.key"
	CRLFile       = "ca.crl" // exists once a certificate has been revoked
	ServerFile    = "server.crt"
	ServerKeyFile = "server.key"
)

const (
	caLifetime = 10 * 365 * 24 * time.Hour
	// backdate allows for a node whose clock is behind.
	backdate = time.Hour
)

// Pair is a certificate and its key, in PEM.
type Pair struct {
	Certificate, Key []byte
	Expires          time.Time
	Serial           *big.Int
}

// Authority signs certificates.
type Authority struct {
	// Bundle is the content of the CA's file. Its first certificate signs, and all of them are trusted.
	Bundle []byte

	dir    string
	signer tls.Certificate
}

// ErrNoAuthority is returned by OpenAuthority if the directory has neither of the CA's files.
var ErrNoAuthority = errors.New("there is no CA")

// OpenAuthority reads the CA in a directory.
func OpenAuthority(dir string) (*Authority, error) {
	bundle, bundleErr := os.ReadFile(filepath.Join(dir, CAFile))
	key, keyErr := os.ReadFile(filepath.Join(dir, CAKeyFile))

	switch {
	case errors.Is(bundleErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist):
		return nil, fmt.Errorf("%w in %s; `keelson pki init` makes one", ErrNoAuthority, dir)
	case bundleErr != nil || keyErr != nil:
		return nil, fmt.Errorf("read the CA: %w; --dir must contain both %s and %s", errors.Join(bundleErr, keyErr), CAFile, CAKeyFile)
	}

	signer, err := tls.X509KeyPair(bundle, key)
	if err != nil {
		return nil, fmt.Errorf("read the CA in %s: %w; restore %s and %s, or start over in an empty directory", dir, err, CAFile, CAKeyFile)
	}

	if !signer.Leaf.IsCA || time.Now().After(signer.Leaf.NotAfter) {
		return nil, fmt.Errorf("%s has expired or is not a CA; start over in an empty directory", filepath.Join(dir, CAFile))
	}

	return &Authority{Bundle: bundle, dir: dir, signer: signer}, nil
}

// CreateAuthority creates a CA in a directory for which OpenAuthority returned ErrNoAuthority.
func CreateAuthority(dir string) (*Authority, error) {
	// A unique name lets a verification error distinguish a different CA from a bad signature.
	pair, err := issue(nil, caLifetime, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Keelson API CA " + rand.Text()[:8]},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
	if err != nil {
		return nil, err
	}

	if err := pair.write(dir, CAFile, CAKeyFile); err != nil {
		return nil, err
	}

	return OpenAuthority(dir)
}

// WriteServer writes a daemon's files to a directory: the CA's certificate and revocation list, and a new pair for these names and addresses.
func (a *Authority) WriteServer(dir string, hosts []string, lifetime time.Duration) (Pair, error) {
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: hosts[0]},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}

	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}

	// Replacing another CA's certificate would invalidate everything that it has signed.
	if other, err := OpenAuthority(dir); err == nil && !other.signer.Leaf.Equal(a.signer.Leaf) {
		return Pair{}, fmt.Errorf("%s holds another CA; choose another directory", dir)
	}

	revoked, err := a.revocations()
	if err != nil {
		return Pair{}, err
	}

	pair, err := issue(&a.signer, lifetime, template)
	if err == nil {
		err = pair.write(dir, ServerFile, ServerKeyFile)
	}

	if err == nil {
		_, err = fsutil.WriteFile(filepath.Join(dir, CAFile), a.Bundle, 0o644)
	}

	if err == nil && revoked != nil {
		err = revoked.write(dir)
	}

	return pair, err
}

// ServerHost returns the first host that a directory's server certificate is for, or "" if there is none.
func ServerHost(dir string) string {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, ServerFile), filepath.Join(dir, ServerKeyFile))
	if err != nil || pair.Leaf.VerifyHostname(pair.Leaf.Subject.CommonName) != nil || strings.HasPrefix(pair.Leaf.Subject.CommonName, "*") {
		return ""
	}

	return pair.Leaf.Subject.CommonName
}

// Client issues a client certificate. The daemon logs its calls under this name.
func (a *Authority) Client(name string, role Role, lifetime time.Duration) (Pair, error) {
	return issue(&a.signer, lifetime, &x509.Certificate{
		Subject:  pkix.Name{CommonName: name, Organization: []string{rolePrefix + role.String()}},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// issue creates a certificate that expires no later than its signer. With a nil signer it is self-signed.
func issue(signer *tls.Certificate, lifetime time.Duration, template *x509.Certificate) (Pair, error) {
	now := time.Now().Truncate(time.Second)
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(lifetime)

	if signer != nil && template.NotAfter.After(signer.Leaf.NotAfter) {
		template.NotAfter = signer.Leaf.NotAfter
	}

	certificate, key, err := certs.Issue(template, signer)
	if err != nil {
		return Pair{}, err
	}

	return Pair{certificate, key, template.NotAfter, certs.Parse(certificate)[0].SerialNumber}, nil
}

func (p Pair) write(dir, certificateFile, keyFile string) error {
	if err := fsutil.MkdirAll(dir, 0o700); err != nil {
		return err
	}

	if _, err := fsutil.WriteFile(filepath.Join(dir, keyFile), p.Key, 0o600); err != nil {
		return err
	}

	_, err := fsutil.WriteFile(filepath.Join(dir, certificateFile), p.Certificate, 0o644)

	return err
}
