package sandbox

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"time"

	"github.com/keelson-project/keelson/internal/test/testpki"
)

// keyPair is a certificate and its key, in PEM.
type keyPair struct{ cert, key []byte }

// createPKI returns the control plane's key pairs, by the base name of their files.
func (c *Cluster) createPKI() (pairs map[string]keyPair, err error) {
	if c.opts.CACert == nil {
		c.ca = testpki.NewCA("kubernetes")
	} else if c.ca, err = testpki.ParseCA(string(c.opts.CACert), string(c.opts.CAKey)); err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	expires := time.Now().AddDate(10, 0, 0)
	c.CA, c.admin = []byte(c.ca.PEM), c.issueClient("admin", "system:masters", expires)
	return map[string]keyPair{
		"ca":    {c.CA, []byte(c.ca.KeyPEM)},
		"admin": c.admin,
		"server": c.issue(expires, &x509.Certificate{
			Subject:     pkix.Name{CommonName: "kube-apiserver"},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
			IPAddresses: []net.IP{net.ParseIP(hubAddress), net.IPv4(127, 0, 0, 1), net.IPv4(10, 96, 0, 1)},
			DNSNames:    []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"},
		}),
		// Only the key is used: it signs service account tokens.
		"tokens": c.issue(expires, &x509.Certificate{Subject: pkix.Name{CommonName: "service-accounts"}}),
	}, nil
}

// NodeCredential returns a node's client certificate and its key, in PEM. The certificate
// is an hour old, so a kubelet rotates it at once if it expires within minutes.
func (c *Cluster) NodeCredential(name string, expires time.Time) ([]byte, error) {
	pair := c.issueClient("system:node:"+name, "system:nodes", expires)
	return append(pair.cert, pair.key...), nil
}

func (c *Cluster) issueClient(user, group string, expires time.Time) keyPair {
	return c.issue(expires, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: []string{group}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (c *Cluster) issue(expires time.Time, template *x509.Certificate) keyPair {
	template.NotBefore, template.NotAfter, template.KeyUsage = time.Now().Add(-time.Hour), expires, x509.KeyUsageDigitalSignature
	cert, key := c.ca.IssueFrom(template)
	return keyPair{[]byte(cert), []byte(key)}
}
