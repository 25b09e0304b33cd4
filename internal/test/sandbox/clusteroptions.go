package sandbox

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
)

// ClusterOptions describes a cluster to start.
type ClusterOptions struct {
	// Bare leaves out the token, and the RBAC that lets nodes join.
	Bare bool
	// CACert and CAKey are the PEM of an ECDSA authority, to use instead of a new one.
	CACert, CAKey []byte
	// Token is a bootstrap token to use instead of a random one.
	Token string
}

func (o ClusterOptions) authority() (*identity, error) {
	if o.CACert == nil {
		return issue(nil, &x509.Certificate{
			Subject: pkix.Name{CommonName: "kubernetes"},
			IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		})
	}
	pair, err := tls.X509KeyPair(o.CACert, o.CAKey)
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	key, ok := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("read the CA: its key is not ECDSA")
	}
	return &identity{cert: pair.Leaf, key: key, certPEM: o.CACert, keyPEM: o.CAKey}, nil
}
