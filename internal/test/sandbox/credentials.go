package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"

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

// bootstrapGroup is the group that kubeadm's tokens use.
const bootstrapGroup = "system:bootstrappers:kubeadm:default-node-token"

// allowBootstrap creates the token, and lets a kubelet that has it get a client
// certificate and renew it.
func (c *Cluster) allowBootstrap(ctx context.Context) error {
	if c.opts.Bare {
		return nil
	}
	random := strings.ToLower(rand.Text())
	c.Token = cmp.Or(c.opts.Token, random[:6]+"."+random[6:22])
	id, secret, _ := strings.Cut(c.Token, ".")
	_, err := c.core.Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": id, "token-secret": secret, "auth-extra-groups": bootstrapGroup,
			"usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true",
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create the bootstrap token: %w", err)
	}
	return c.bindNodeRoles(ctx)
}

func (c *Cluster) bindNodeRoles(ctx context.Context) error {
	rbac, err := rbacv1client.NewForConfigAndClient(c.RESTConfig(), c.http)
	if err != nil {
		return fmt.Errorf("create a client: %w", err)
	}
	const approval = "system:certificates.k8s.io:certificatesigningrequests:"
	for _, binding := range []struct{ name, role, group string }{
		{"sandbox:bootstrap", "system:node-bootstrapper", bootstrapGroup},
		{"sandbox:approve-bootstrap", approval + "nodeclient", bootstrapGroup},
		{"sandbox:approve-renewal", approval + "selfnodeclient", "system:nodes"},
	} {
		_, err := rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: binding.name},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: binding.role},
			Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: binding.group}},
		}, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("bind role %s: %w", binding.role, err)
		}
	}
	return nil
}
