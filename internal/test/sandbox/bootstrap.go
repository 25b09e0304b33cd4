package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"
)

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
