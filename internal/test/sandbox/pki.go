package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// identity is a certificate with its key.
type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// clusterPKI holds a cluster's keys. Of tokens, which signs service account
// tokens, only the key is used.
type clusterPKI struct{ ca, server, admin, tokens *identity }

func newClusterPKI(opts ClusterOptions) (pki clusterPKI, err error) {
	pki.ca, err = opts.authority()
	if err != nil {
		return pki, err
	}
	pki.server, err = issue(pki.ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.ParseIP(hubAddress), net.IPv4(127, 0, 0, 1), net.IPv4(10, 96, 0, 1)},
		DNSNames:    []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"},
	})
	if err != nil {
		return pki, err
	}
	pki.admin, err = issue(pki.ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return pki, err
	}
	pki.tokens, err = issue(pki.ca, &x509.Certificate{Subject: pkix.Name{CommonName: "service-accounts"}})
	return pki, err
}

// NodeCredential returns a node's client certificate and its key, in PEM. It is
// an hour old, so a kubelet rotates it at once if it expires within minutes.
func (c *Cluster) NodeCredential(name string, expires time.Time) ([]byte, error) {
	id, err := issue(c.pki.ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "system:node:" + name, Organization: []string{"system:nodes"}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		NotAfter:    expires,
	})
	if err != nil {
		return nil, err
	}
	return append(id.certPEM, id.keyPEM...), nil
}

// issue makes a key and has ca certify it; with no ca, it certifies itself.
func issue(ca *identity, template *x509.Certificate) (*identity, error) {
	name := template.Subject.CommonName
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate a key for %s: %w", name, err)
	}
	if ca == nil {
		ca = &identity{cert: template, key: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().AddDate(10, 0, 0)
	}
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", name, err)
	}
	cert, err := x509.ParseCertificate(certDER)
	if err != nil {
		return nil, fmt.Errorf("parse the certificate of %s: %w", name, err)
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode the key of %s: %w", name, err)
	}
	return &identity{
		cert: cert, key: key,
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
